"""The networks, one a file. B slices of H × W pixels, C anatomy channels, Z modality dimensions."""
