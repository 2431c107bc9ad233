"""The one way to write an output: whole or not at all, closed to other accounts, and never over someone else's file."""

from medsweep_datasets.outputs.output import Output, writing, writing_folder
from medsweep_datasets.outputs.private import make_private, private_file, private_folder

__all__ = ["Output", "make_private", "private_file", "private_folder", "writing", "writing_folder"]
