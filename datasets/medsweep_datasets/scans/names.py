"""What a file's path says: whether it is a mask, and of which scan, channel and patient."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from os.path import commonpath
from pathlib import PurePosixPath

NIFTI = r"\.nii(\.gz)?"
MASK_WORD = r"(labels?|masks?|d?segs?|segmentations?|gt|groundtruth|annotations?)(tr|ts|val)?"

_IMAGE_WORD = r"(images?|imgs?|imaging|volumes?|scans?)(tr|ts|val)?"
_CHANNEL = re.compile(r"(.+)_(\d{4})")
_PATIENT = re.compile(r"(?:^|[_/])((?:patient|pat|pt|subject|subj)_?\d+|sub_[^\W_]+)")
_PHASE = re.compile(r"_(ed|es|frame_?\d+|4d)$")
_TEST_FOLDER = r"(ts|test|testing|held_?out|hold_?out)(_?(set|data|cases))?"
_SPLIT_FOLDER = rf"{_TEST_FOLDER}|(train|training|val|valid|validation)(_?(set|data|cases))?"


@dataclass(frozen=True)
class Name:
    scan: str  # shared by an image and its mask
    is_mask: bool
    channel: int = 0

    @classmethod
    def of(cls, path: str) -> "Name":
        """The last word that says image or mask decides, and such words are no part of the scan's name."""
        is_mask, parts = False, []
        for part in PurePosixPath(re.sub(f"{NIFTI}$", "", path.casefold().replace("\\", "/"))).parts:
            words = []
            for word in re.findall(r"[^\W_]+", re.sub(r"ground[\W_]truth", "gt", part)):
                mask, image = (re.fullmatch(rf"{role}(\d*)", word) for role in (MASK_WORD, _IMAGE_WORD))
                if role := mask or image:
                    is_mask = bool(mask)
                    words += [rest for rest in role.groups()[1:] if rest and rest != "tr"]
                else:
                    words.append(word)
            parts += ["_".join(words)] * bool(words)
        return cls("/".join(parts), is_mask)


def names_of(paths: Sequence[str], predicted: Collection[str] = ()) -> list[Name]:
    """Folders that all files share say nothing. nnU-Net's _0000 is a channel, unless the masks have it too.

    The `predicted` masks have their image's whole name, its channel included, so other masks decide that.
    """
    shared = len(PurePosixPath(commonpath([PurePosixPath(path).parent for path in paths])).parts)
    names = [Name.of("/".join(PurePosixPath(path).parts[shared:])) for path in paths]
    given = [name for path, name in zip(paths, names, strict=True) if path not in predicted]
    deciding = given if any(name.is_mask for name in given) else names
    images, masks = ({name.scan for name in deciding if name.is_mask == side} for side in (False, True))
    channelled = set(filter(_CHANNEL.fullmatch, images - masks))
    if channelled != images and not any(scan[:-5] in masks for scan in channelled):
        return names
    return [
        replace(name, scan=name.scan[:-5], channel=int(name.scan[-4:])) if name.scan in channelled else name
        for name in names
    ]


def short_names(scans: Sequence[str]) -> dict[str, str]:
    """Without their folders, if that tells them apart."""
    short = {scan: scan.rpartition("/")[2] for scan in scans}
    return short if len(set(short.values())) == len(scans) else {scan: scan for scan in scans}


def patient_in(scan: str) -> str:
    named = _PATIENT.search(scan)
    return named[1] if named else _PHASE.sub("", scan)


def before_patient(scan: str) -> str | None:
    """What comes before a word such as patient7 or sub-07. None if the name has no such word."""
    named = _PATIENT.search(scan)
    return scan[: named.start()] if named else None


def is_in_test_folder(scan: str) -> bool:
    """Such as nnU-Net's imagesTs."""
    return any(re.fullmatch(_TEST_FOLDER, folder) for folder in scan.split("/")[:-1])


def without_split_folders(scan: str) -> str:
    *folders, name = scan.split("/")
    return "/".join([*(folder for folder in folders if not re.fullmatch(_SPLIT_FOLDER, folder)), name])


def pattern_of(scan: str, scans: Collection[str]) -> str:
    """The name as a message may show it, with # for a number and * for a word that not all `scans` have."""
    words = r"[^\W\d_]+"
    common = set.intersection(*(set(re.findall(words, other)) for other in scans)) if len(scans) > 1 else set()
    return re.sub(r"\d+", "#", re.sub(words, lambda word: word[0] if word[0] in common else "*", scan))
