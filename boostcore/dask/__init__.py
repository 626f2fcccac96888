"""Training and prediction on a Dask cluster. See `docs/dask.md`."""

from boostcore.dask._fitting import fit
from boostcore.dask._prediction import predict

__all__ = ["fit", "predict"]
