"""Every data set's reader, by the name that commands and manifests give it."""

from medsweep_datasets.cardiac.reader import ACDC
from medsweep_datasets.icu.readers import HIRID, PHYSIONET2012, TABLE
from medsweep_datasets.images.readers import IMAGE_SETS
from medsweep_datasets.scans.reader import SCANS

READERS = {reader.name: reader for reader in (HIRID, PHYSIONET2012, TABLE, ACDC, SCANS, *IMAGE_SETS)}
