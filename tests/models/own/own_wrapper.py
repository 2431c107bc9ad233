"""A wrapper as a user writes one, in a file of its own."""


class OfTables:
    def __init__(self, run_network, settings):
        self._run = run_network

    def predict(self, table):
        return self._run(table.to_numpy("float32"))
