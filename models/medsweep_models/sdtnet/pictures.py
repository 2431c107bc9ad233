"""Pictures of real patients, for `--log-examples`."""

from itertools import islice

import numpy as np
import torch
from PIL import Image, ImageDraw

from medsweep_datasets.scans.pictures import to_rgb
from medsweep_datasets.scans.stacks import view_of
from medsweep_models.sdtnet.model import SDNet
from medsweep_models.sdtnet.trial import SegmentationTrial
from medsweep_models.segmentation.patients import stacks_by_patient

_PATIENTS = 4
_HEADING_PIXELS = 16


@torch.no_grad()
def pictures(trial: SegmentationTrial) -> dict[str, Image.Image]:
    """A row for the most labelled slice in the first mask of each of the first validation patients."""
    stacks, model = [own[0] for own in islice(stacks_by_patient(trial.data, "validation"), _PATIENTS)], trial.model
    shown = [(stack, np.count_nonzero(stack.masks[0], axis=(1, 2)).argmax()) for stack in stacks]
    view = view_of(trial.data)
    side = view.size if view.finds_heart else view.field
    middle = (slice((view.field - side) // 2, (view.field + side) // 2),) * 2
    scans = np.stack([stack.frames[stack.labelled[0], place][middle] for stack, place in shown]).astype(np.float32)
    truths = [stack.masks[0, place][middle] for stack, place in shown]
    x = torch.from_numpy(scans[:, None]).to(trial.device)

    def column(planes: np.ndarray, masks: list | None = None) -> np.ndarray:
        rows = zip(planes, scans, masks or [None] * len(planes), strict=True)
        return np.vstack([to_rgb(plane, scan.min(), scan.max(), mask) for plane, scan, mask in rows])

    predicted = list(model.segment(x).argmax(1).cpu().numpy())
    masks = {"scan": column(scans), "true mask": column(scans, truths), "predicted": column(scans, predicted)}
    if not isinstance(model, SDNet):
        return {"masks": _sheet(masks)}
    s = model.anatomy(x)
    anatomy = {"scan": masks["scan"], "rebuilt": column(model.decoder(s, model.modality(x, s)[0])[:, 0].cpu().numpy())}
    for channel, planes in enumerate(s.transpose(0, 1).cpu().numpy()):
        anatomy[f"channel {channel}"] = np.vstack([to_rgb(plane, 0, 1) for plane in planes])
    return {"masks": _sheet(masks), "anatomy": _sheet(anatomy)}


def _sheet(columns: dict[str, np.ndarray]) -> Image.Image:
    framed = [
        np.pad(column, ((_HEADING_PIXELS, 0), (0, 2), (0, 0)), constant_values=255) for column in columns.values()
    ]
    sheet = Image.fromarray(np.hstack(framed))
    for place, heading in enumerate(columns):
        ImageDraw.Draw(sheet).text((place * framed[0].shape[1] + 2, 2), heading, fill="black")
    return sheet
