from libc.stdint cimport int64_t, uint8_t, uint16_t, uint64_t


cdef extern from "boostcore/_runtime/primitives.h" nogil:
    void yield_core "bc_yield_core"()
    void spin_pause "bc_spin_pause"()
    void prefetch "bc_prefetch"(const void* address)
    void optimization_barrier "bc_optimization_barrier"(...)
    ctypedef void OutOfLine "bc_out_of_line"

    void* get_data_pointer "bc_get_data_pointer"(...)
    const size_t REDZONE_BYTES "BC_REDZONE_BYTES"
    void poison_memory "bc_poison_memory"(const void* address, size_t n_bytes)

    int64_t atomic_load "bc_load"(int64_t* address)
    void atomic_store "bc_store"(int64_t* address, int64_t value)
    int64_t atomic_exchange "bc_exchange"(int64_t* address, int64_t value)
    int64_t atomic_fetch_add "bc_fetch_add"(int64_t* address, int64_t value)

    uint64_t load_bytes "bc_load_bytes"(const uint8_t* bytes, int n)
    int64_t to_bits "bc_to_bits"(double value)
    double from_bits "bc_from_bits"(int64_t bits)
    double to_double "bc_to_double"(int64_t value)
    double small_to_double "bc_small_to_double"(int64_t value)
    int64_t to_integer "bc_to_integer"(double value)

    ctypedef struct Int64x2 "bc_pair":
        pass
    Int64x2 load_int64x2 "bc_load_pair"(const void* address)
    void store_int64x2 "bc_store_pair"(void* address, Int64x2 pair)
    Int64x2 make_int64x2 "bc_make_pair"(int64_t first, int64_t second)
    Int64x2 add_int64x2 "bc_add_pairs"(Int64x2 a, Int64x2 b)
    void shuffle "bc_shuffle"(const uint16_t* items, const uint8_t* order, uint16_t* out)
    const int TABLE_SIZE "BC_TABLE_SIZE"
    void add_table_values "bc_add_table_values"(
        const double* table, const uint16_t* indices, double* sums, int n
    )

    int detect_isa "bc_detect_isa"()


cdef inline void accumulate_int64x2(void* address, Int64x2 pair) noexcept nogil:
    store_int64x2(address, add_int64x2(load_int64x2(address), pair))


cdef inline Py_ssize_t ceil_div(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return (a + b - 1) // b
