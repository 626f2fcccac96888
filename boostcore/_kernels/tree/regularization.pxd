# The regularized second-order objective (Chen and Guestrin 2016). A leaf of value v, whose rows sum
# to gradient G and hessian H, changes the loss by G·v + (H + l2)·v²/2 + l1·|v|. As in XGBoost and
# LightGBM, scores and gains are twice the decrease in loss.

from libc.math cimport copysign, fabs


cdef struct Regularization:
    double l1
    double l2
    double max_delta_step  # the limit on |v|

# The range of leaf values that monotone constraints allow.
cdef struct Bounds:
    double lower
    double upper


cdef inline double compute_step_size(
    double grad, double hess, Regularization regularization
) noexcept nogil:
    return min(
        max(fabs(grad) - regularization.l1, 0.0) / (hess + regularization.l2),
        regularization.max_delta_step
    )


cdef inline double compute_leaf_value(
    double grad, double hess, Regularization regularization
) noexcept nogil:
    return copysign(compute_step_size(grad, hess, regularization), -grad)


cdef inline double compute_leaf_score(
    double grad, double hess, Regularization regularization
) noexcept nogil:
    cdef double size = compute_step_size(grad, hess, regularization)
    return size * (2 * max(fabs(grad) - regularization.l1, 0.0) - (hess + regularization.l2) * size)


cdef inline double clamp(double value, Bounds bounds) noexcept nogil:
    return min(max(value, bounds.lower), bounds.upper)


cdef inline double compute_score_at(
    double value, double grad, double hess, Regularization regularization
) noexcept nogil:
    """Return a leaf's score at `value`; `compute_leaf_score` is that at the optimal value."""
    return (
        -value * (2 * grad + (hess + regularization.l2) * value)
        - 2 * regularization.l1 * fabs(value)
    )
