"""The state of one face through time."""

from enum import Enum, auto

from asm.arrays import Floats
from asm.fit import Fit
from asm.model import Model
from tracker.config import TrackerConfig
from tracker.core.liveness import LivenessEstimator
from tracker.core.motion import MotionModel
from tracker.core.reid import ReidState
from tracker.core.search_policy import SearchPolicy

UNASSIGNED_ID = -1


class TrackState(Enum):
    TENTATIVE = auto()
    """In view and followed, but not reported, because no slot of `max_faces` is free for it."""
    ACTIVE = auto()
    LOST = auto()
    """Out of view for less than `lost_track_timeout`."""
    REMOVED = auto()


class Track:
    def __init__(
        self, model: Model, config: TrackerConfig, fit: Fit, descriptor: Floats, time: float
    ) -> None:
        self.state, self.fit, self.start_time = TrackState.TENTATIVE, fit, time
        self.state_time = time
        """When `state` last changed."""
        self.face_id = self.person_id = UNASSIGNED_ID
        self.is_bystander = False
        """This face was already in view when a reported one was lost."""
        self.motion = MotionModel(config, fit.points, time)
        self.search_policy = SearchPolicy(model, config)
        self.reid = ReidState(config, descriptor, self.motion.box, fit.confidence, time)
        self.liveness = LivenessEstimator(model.scheme)
        self.embeddings: list[Floats] = []
        self.new_embedding: Floats | None = None
        """The last of `embeddings`, until an observation has reported it."""
        self.check_time = time
        """When the fit was last verified and an embedding sampled."""

    def set_state(self, state: TrackState, time: float) -> None:
        self.state, self.state_time = state, time

    def replace_fit(self, fit: Fit, descriptor: Floats, time: float) -> None:
        """Correct this frame's fit. The embeddings of the wrong one are discarded."""
        self.embeddings = []
        self.update_state(fit, descriptor, time)

    def update_state(self, fit: Fit, descriptor: Floats, time: float) -> None:
        self.fit, motion = fit, self.motion
        motion.update_state(fit.points, time)
        self.reid.update_state(descriptor, motion.center, motion.size, fit.confidence, time)
        if not self.reid.is_occluded:
            self.liveness.add_sample(fit.points, motion.size, time)
