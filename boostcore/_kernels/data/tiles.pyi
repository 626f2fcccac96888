class BinnedRows:
    n_groups: int
    n_bundles: int
