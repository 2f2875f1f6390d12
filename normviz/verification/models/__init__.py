"""Each op again in float64, with switches for the mistakes that ports make."""

from normviz.ops import NormOp, PoolOp
from normviz.verification.case import Case
from normviz.verification.models.base import Model
from normviz.verification.models.fold import FoldModel
from normviz.verification.models.norms import NormModel
from normviz.verification.models.pools import PoolModel


def model_of(case: Case) -> Model:
    if isinstance(case.op, NormOp):
        return NormModel(case)
    return PoolModel(case) if isinstance(case.op, PoolOp) else FoldModel(case)
