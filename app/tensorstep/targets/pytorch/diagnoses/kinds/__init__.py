"""One file for each kind of fault."""

from tensorstep.targets.pytorch.diagnoses.kinds.checkpoint_not_loaded import CheckpointNotLoaded
from tensorstep.targets.pytorch.diagnoses.kinds.dataset_mutated import DatasetMutated
from tensorstep.targets.pytorch.diagnoses.kinds.dead_branch import DeadBranch
from tensorstep.targets.pytorch.diagnoses.kinds.discarded_gradients import DiscardedGradients
from tensorstep.targets.pytorch.diagnoses.kinds.double_activation import DoubleActivation
from tensorstep.targets.pytorch.diagnoses.kinds.duplicated_data import DuplicatedData
from tensorstep.targets.pytorch.diagnoses.kinds.future_leak import FutureLeak
from tensorstep.targets.pytorch.diagnoses.kinds.graph_cut import GraphCut
from tensorstep.targets.pytorch.diagnoses.kinds.kept_graph import KeptGraph
from tensorstep.targets.pytorch.diagnoses.kinds.loss_broadcast import LossBroadcast
from tensorstep.targets.pytorch.diagnoses.kinds.misplaced_clipping import MisplacedClipping
from tensorstep.targets.pytorch.diagnoses.kinds.repeated_randomness import RepeatedRandomness
from tensorstep.targets.pytorch.diagnoses.kinds.samples_mixed import SamplesMixed
from tensorstep.targets.pytorch.diagnoses.kinds.stale_gradients import StaleGradients
from tensorstep.targets.pytorch.diagnoses.kinds.untrained_parameters import UntrainedParameters
from tensorstep.targets.pytorch.diagnoses.kinds.update_rounded_away import UpdateRoundedAway
from tensorstep.targets.pytorch.diagnoses.kinds.wrong_mode import WrongMode
from tensorstep.targets.pytorch.diagnoses.kinds.zero_learning_rate import ZeroLearningRate

KINDS = (
    StaleGradients,
    DiscardedGradients,
    UntrainedParameters,
    GraphCut,
    MisplacedClipping,
    ZeroLearningRate,
    UpdateRoundedAway,
    LossBroadcast,
    DoubleActivation,
    SamplesMixed,
    FutureLeak,
    DeadBranch,
    WrongMode,
    RepeatedRandomness,
    CheckpointNotLoaded,
    DatasetMutated,
    KeptGraph,
    DuplicatedData,
)
