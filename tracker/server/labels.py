"""The plain name and the explanation that the page shows for each output."""

import re
from typing import NamedTuple


class GroupLabel(NamedTuple):
    label: str
    description: str
    unit: str
    maximum: float | None


GROUP_LABELS = {
    "blendshapes": GroupLabel(
        "Blendshapes", "ARKit's expression weights, from the neutral face.", "0 (at rest) to 1 (full)", 1
    ),
    "action_units": GroupLabel(
        "Action units", "Muscle movements of the Facial Action Coding System.", "intensity from 0 to 5", 5
    ),
    "emotions": GroupLabel("Emotions", "How the face looks, not what is felt.", "scores that sum to 1", 1),
    "measurements": GroupLabel("Measurements", "Distances on the face, free of head pose.", "mm", None),
}
OUTPUT_LABELS = {
    # Blendshapes. A name without its side stands for the left and right pair.
    "eyeBlink": ("Eye closed", "The upper lid comes down."),
    "eyeWide": ("Eye wide", "The upper lid lifts above its rest."),
    "eyeSquint": ("Squint", "The lower lid rises."),
    "eyeLookIn": ("Look inward", "The eye turns toward the nose."),
    "eyeLookOut": ("Look outward", "The eye turns toward the temple."),
    "eyeLookUp": ("Look up", "The eye turns upward."),
    "eyeLookDown": ("Look down", "The eye turns downward."),
    "browDown": ("Brow down", "The brow lowers, as in a frown."),
    "browInnerUp": ("Inner brows up", "The brows rise at the nose."),
    "browOuterUp": ("Outer brow up", "The brow rises at the temple."),
    "cheekPuff": ("Cheeks puffed", "The cheeks fill with air."),
    "cheekSquint": ("Cheek up", "The cheek rises under the eye."),
    "noseSneer": ("Sneer", "The side of the nose lifts."),
    "jawOpen": ("Jaw open", "The lower jaw drops."),
    "jawForward": ("Jaw forward", "The lower jaw juts out."),
    "jaw": ("Jaw sideways", "The lower jaw shifts to one side."),
    "mouth": ("Mouth sideways", "Both lips shift to one side."),
    "mouthClose": ("Lips closed", "The lips meet over an open jaw."),
    "mouthFunnel": ("Lips funneled", "The lips round into an open O."),
    "mouthPucker": ("Lips puckered", "The lips purse, as for a kiss."),
    "mouthSmile": ("Smile", "The lip corner rises."),
    "mouthFrown": ("Lip corner down", "The lip corner drops."),
    "mouthDimple": ("Dimple", "The lip corner pulls back."),
    "mouthStretch": ("Lip stretch", "The lip corner pulls out and down."),
    "mouthRollLower": ("Lower lip rolled", "The lower lip tucks inward."),
    "mouthRollUpper": ("Upper lip rolled", "The upper lip tucks inward."),
    "mouthShrugLower": ("Lower lip pushed up", "The chin pushes the lower lip up."),
    "mouthShrugUpper": ("Upper lip pushed up", "The upper lip pushes outward."),
    "mouthPress": ("Lips pressed", "The lips press together."),
    "mouthLowerDown": ("Lower lip down", "The lower teeth show."),
    "mouthUpperUp": ("Upper lip up", "The upper teeth show."),
    # Action units, under their FACS names.
    "AU01": ("Inner brow raiser", "AU 1: the brows rise at the nose."),
    "AU02": ("Outer brow raiser", "AU 2: the brows rise at the temples."),
    "AU04": ("Brow lowerer", "AU 4: the brows draw down and in."),
    "AU05": ("Upper lid raiser", "AU 5: the eyes widen."),
    "AU06": ("Cheek raiser", "AU 6: the cheeks lift under the eyes."),
    "AU07": ("Lid tightener", "AU 7: the eyes narrow."),
    "AU09": ("Nose wrinkler", "AU 9: the nose's skin pulls up."),
    "AU10": ("Upper lip raiser", "AU 10: the upper lip lifts."),
    "AU12": ("Lip corner puller", "AU 12: the corners rise in a smile."),
    "AU14": ("Dimpler", "AU 14: the lip corners tighten."),
    "AU15": ("Lip corner depressor", "AU 15: the lip corners drop."),
    "AU17": ("Chin raiser", "AU 17: the chin pushes up."),
    "AU20": ("Lip stretcher", "AU 20: the lips pull sideways."),
    "AU23": ("Lip tightener", "AU 23: the lips narrow."),
    "AU24": ("Lip pressor", "AU 24: the lips press together."),
    "AU25": ("Lips part", "AU 25: the lips separate."),
    "AU26": ("Jaw drop", "AU 26: the jaw relaxes open."),
    "AU27": ("Mouth stretch", "AU 27: the jaw pulls wide open."),
    "AU28": ("Lip suck", "AU 28: the lips roll inward."),
    "AU45": ("Blink", "AU 45: the eyes close."),
    # Emotions.
    "neutral": ("Neutral", "The face is at rest."),
    "anger": ("Anger", "Lowered brows and tight lips."),
    "disgust": ("Disgust", "A wrinkled nose and a raised lip."),
    "fear": ("Fear", "Wide eyes and stretched lips."),
    "happiness": ("Happiness", "A smile with raised cheeks."),
    "sadness": ("Sadness", "Inner brows up, lip corners down."),
    "surprise": ("Surprise", "Raised brows and an open jaw."),
    # Measurements.
    "lid_gap": ("Eye opening", "Between the lids."),
    "brow_height": ("Brow height", "Above the eye's corners."),
    "brow_gap": ("Brow gap", "Between the brows' inner ends."),
    "lip_gap": ("Mouth opening", "Between the inner lips."),
    "mouth_width": ("Mouth width", "Between the lip corners."),
    "corner_lift": ("Corner lift", "The lip corner above the lips' center."),
    "jaw_drop": ("Jaw drop", "From the nose's base to the chin."),
    "pupil_distance": ("Pupil distance", "Between the pupils."),
}


def describe_output(name: str) -> dict[str, str]:
    """Return `name`, `label` and `description`. An output with no entry is labeled from its name."""
    stem = re.sub(r"(Left|Right|_left|_right|_r)$|^emotion_", "", name)
    label, description = OUTPUT_LABELS.get(stem) or (re.sub(r"_|(?=[A-Z])", " ", stem).capitalize(), "")
    return {"name": name, "label": label, "description": description}
