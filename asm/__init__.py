"""Active Shape Models for any object. Each name is imported on first use, so that commands start quickly."""

lazy from asm.datasets.dataset import Dataset, Sample
lazy from asm.datasets.given_boxes import GivenBoxes
lazy from asm.datasets.loading import load_backgrounds, load_dataset
lazy from asm.datasets.saving import save_dataset
lazy from asm.detection.adapters import WholeImage, as_detector
lazy from asm.detection.opencv import ViolaJones, YuNet
lazy from asm.errors import InputError
lazy from asm.fit import Fit
lazy from asm.fitting import fit_box, fit_image, fit_points, fit_shape
lazy from asm.formats.images import read_image
lazy from asm.formats.model_file import load_model, save_model
lazy from asm.formats.model_text import model_text
lazy from asm.formats.pts import read_pts, write_pts
lazy from asm.geometry import Box
lazy from asm.model import Model
lazy from asm.scheme import Part, Scheme
lazy from asm.training.box_calibration import learn_placement, with_placement
lazy from asm.training.classical_settings import BoostedConfig, ProfileConfig
lazy from asm.training.config import AugmentationConfig, DetectorConfig, RegressionConfig
lazy from asm.training.evaluation import evaluate
lazy from asm.training.train import TrainConfig, train

__all__ = [
    "AugmentationConfig",
    "BoostedConfig",
    "Box",
    "Dataset",
    "DetectorConfig",
    "Fit",
    "GivenBoxes",
    "InputError",
    "Model",
    "Part",
    "ProfileConfig",
    "RegressionConfig",
    "Sample",
    "Scheme",
    "TrainConfig",
    "ViolaJones",
    "WholeImage",
    "YuNet",
    "as_detector",
    "evaluate",
    "fit_box",
    "fit_image",
    "fit_points",
    "fit_shape",
    "learn_placement",
    "load_backgrounds",
    "load_dataset",
    "load_model",
    "model_text",
    "read_image",
    "read_pts",
    "save_dataset",
    "save_model",
    "train",
    "with_placement",
    "write_pts",
]
