"""The joined parts as one sequence of rows, with face and person ids that hold for the whole file."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count

import numpy as np
from numpy.typing import NDArray

from tracker.offline.linking import link_tracks
from tracker.offline.parts import Part
from tracker.offline.recorder import RecordedTrack
from tracker.offline.row_store import Rows
from tracker.schema import NO_FACE

CHUNK_FRAME_COUNT = 1024
_MAX_FACES_PER_FULL_CHUNK = 4
_MIN_CHUNK_FRACTION = 0.25  # a chunk must hold the margins of the look-ahead operations


class Recording:
    """With `link_people` off, rows keep the causal person ids, and no false positive is removed."""

    def __init__(self, parts: Sequence[Part], link_people: bool) -> None:
        self._parts = parts
        self.frame_count = sum(part.recorder.frame_count for part in parts)
        self.frames_with_face = sum(part.recorder.frames_with_face for part in parts)
        for part in parts:
            for rows in part.recorder.store.iter_frames(part.first_row):  # the speculative ones
                self.frame_count -= 1
                self.frames_with_face -= int(rows["face_id"][0] != NO_FACE)
        id_maps = _number_faces(parts)
        self._face_id_tables = [_build_lookup_table(id_map) for id_map in id_maps]
        self._person_id_table: NDArray[np.int32] | None = None
        self.last_times: dict[int, float] = {}
        """By person id, if people are linked: a timestamp after which the person has no row."""
        if link_people:
            tracks = _join_tracks(parts, id_maps)
            person_ids = link_tracks(
                track for track in tracks.values() if track.adjacent_ids or not track.is_false_positive
            )
            self._person_id_table = _build_lookup_table(dict.fromkeys(tracks, NO_FACE) | person_ids)
            for face_id in sorted(person_ids, key=lambda face_id: tracks[face_id].last_time):
                self.last_times[person_ids[face_id]] = tracks[face_id].last_time

    def iter_chunks(self) -> Iterator[Rows]:
        """Yield the rows of `CHUNK_FRAME_COUNT` consecutive frames at a time, or of fewer for a crowd."""
        row_count = sum(len(part.recorder.store) - part.first_row for part in self._parts)
        fraction = _MAX_FACES_PER_FULL_CHUNK * self.frame_count / max(row_count, 1)
        chunk_frame_count = round(CHUNK_FRAME_COUNT * min(max(fraction, _MIN_CHUNK_FRACTION), 1))
        cursors = [part.first_row for part in self._parts]
        first_store = self._parts[0].recorder.store
        end_frame = int(first_store.read_rows(0, 1)["frame"].sum())
        while any(
            cursor < len(part.recorder.store) for cursor, part in zip(cursors, self._parts, strict=True)
        ):
            end_frame += chunk_frame_count
            pieces = []
            for index, part in enumerate(self._parts):
                store = part.recorder.store
                rows = store.read_rows(cursors[index], store.find_frame(end_frame))
                rows["face_id"] = self._face_id_tables[index][rows["face_id"]]
                cursors[index] += len(rows)
                pieces += [rows] if len(rows) else []
            if pieces:
                chunk = pieces[0] if len(pieces) == 1 else np.concatenate(pieces, dtype=pieces[0].dtype)
                if self._person_id_table is not None:
                    chunk["person_id"] = self._person_id_table[chunk["face_id"]]
                    is_false_positive = (chunk["person_id"] == NO_FACE) & (chunk["face_id"] != NO_FACE)
                    chunk = chunk[~is_false_positive] if is_false_positive.any() else chunk
                yield chunk


def _number_faces(parts: Sequence[Part]) -> list[dict[int, int]]:
    """For each part, its face ids mapped to those of one pass. Ids that end before its join are left out."""
    id_maps = [{face_id: face_id for face_id in parts[0].recorder.tracks}]
    new_ids = count(max(id_maps[0], default=-1) + 1)
    for part in parts[1:]:
        id_map = {face_id: id_maps[-1][previous_id] for face_id, previous_id in part.inherited_ids.items()}
        for face_id, track in sorted(part.recorder.tracks.items()):
            if face_id not in id_map and track.last_row >= part.first_row:
                id_map[face_id] = next(new_ids)
        id_maps.append(id_map)
    return id_maps


def _join_tracks(parts: Sequence[Part], id_maps: Sequence[Mapping[int, int]]) -> dict[int, RecordedTrack]:
    """By face id: one track for the pieces that the parts recorded of it."""
    tracks: dict[int, RecordedTrack] = {}
    for part, id_map in zip(parts, id_maps, strict=True):
        for local_id, face_id in id_map.items():
            local = part.recorder.tracks[local_id]
            track = replace(
                local,
                face_ids={face_id},
                simultaneous_ids={id_map[other] for other in local.simultaneous_ids if other in id_map},
                adjacent_ids={id_map[other] for other in local.adjacent_ids if other in id_map},
                consecutive_ids={id_map[other] for other in local.consecutive_ids if other in id_map},
            )
            if earlier := tracks.get(face_id):
                track.merge(earlier)
                track.last_time = max(track.last_time, earlier.last_time)
                track.is_false_positive &= earlier.is_false_positive
            tracks[face_id] = track
    return tracks


def _build_lookup_table(mapping: Mapping[int, int]) -> NDArray[np.int32]:
    """`table[key]` is `mapping[key]`. The last entry, which `NO_FACE` indexes, is `NO_FACE`."""
    table = np.full(max(mapping, default=-1) + 2, NO_FACE, np.int32)
    table[list(mapping)] = list(mapping.values())
    return table
