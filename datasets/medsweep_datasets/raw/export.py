import pandas as pd


def to_spreadsheet_csv(table: pd.DataFrame, header: bool = True) -> str:
    """CSV in which text stays text: a cell that a spreadsheet would run as a formula gets a leading quote."""
    text = {
        name: cells.astype(str).str.replace(r"^([=+\-@\t\r])", r"'\1", regex=True)
        for name, cells in table.items()
        if not pd.api.types.is_numeric_dtype(cells)
    }
    return table.assign(**text).to_csv(index=False, header=header, lineterminator="\n")
