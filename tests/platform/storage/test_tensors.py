import pytest
import torch

from medsweep.storage.layout import open_folder
from medsweep.storage.tensors import LOST, read_tensors, to_bytes

TENSORS = {
    "weight": torch.arange(6.0).reshape(2, 3).T,
    "half": torch.ones(2, dtype=torch.bfloat16),
    "steps": torch.tensor(7),
    "seen": torch.tensor([True, False]),
    "none": torch.zeros(0, 2),
}


@pytest.mark.parametrize("left_out", ["half", None])
def test_tensors_that_share_memory_are_stored_with_or_without_bfloat16(tmp_path, left_out):
    row = torch.arange(6.0, requires_grad=True)
    tensors = {name: tensor for name, tensor in TENSORS.items() if name != left_out}
    tensors |= {"row": row, "tied": row, "part": row[2:].view(2, 2)}
    (tmp_path / "file").write_bytes(to_bytes(tensors))
    torch.testing.assert_close(read_tensors(open_folder(tmp_path), "file")[0], tensors, rtol=0, atol=0)


def test_a_file_with_any_byte_of_its_tensors_changed_counts_as_lost(tmp_path):
    content = to_bytes(TENSORS, {"note": 1})
    (tmp_path / "file").write_bytes(content)
    tensors, about = read_tensors(open_folder(tmp_path), "file")
    torch.testing.assert_close(tensors, TENSORS)
    assert about == {"note": 1}

    for place in range(1, 1 + sum(tensor.nbytes for tensor in TENSORS.values())):
        damaged = bytearray(content)
        damaged[-place] ^= 1
        (tmp_path / "file").write_bytes(damaged)
        with pytest.raises(LOST):
            read_tensors(open_folder(tmp_path), "file")
