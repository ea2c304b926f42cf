"""The `lsh` fixture, which runs the job inline on content that it first saves in small splits."""

import pytest

from dmtool.api import Options, Session
from dmtool.api import lsh as api
from dmtool.jobs.lsh.run import find_similar
from dmtool.jobs.lsh.settings import Settings
from dmtool.jobs.lsh.sides import open_input, open_other_side
from tests.support import rows_of


class Lsh:
    def __init__(self, engine, folder):
        self.engine = engine
        self.folder = folder

    def search(self, content, against=None, format=None, emit="clusters", skip_bad=False, **settings):
        """Return the job's own `Search`, for tests that look inside it."""
        options = Options(format=format, skip_bad=skip_bad)
        has_against = against is not None
        inputs = self._saved("in", content)
        side = open_input(self.engine, inputs, options, Settings(**settings), emit, has_against=has_against)
        other = None
        if has_against:
            other = open_other_side(self.engine, self._saved("other", against), options, side)
        return find_similar(self.engine, side, other, None, emit)

    def pairs(self, *arguments, **options):
        return rows_of(self.search(*arguments, emit="pairs", **options).pairs(), self.engine)

    def keepers(self, *arguments, **options):
        clusters = rows_of(self.search(*arguments, **options).clusters(), self.engine)
        return {member: kept for kept, member in clusters}

    def unique(self, *arguments, **options):
        return self._written("unique", *arguments, **options)

    def marked(self, *arguments, **options):
        return self._written("marked", *arguments, **options)

    def kept(self, *texts, **options):
        return self.unique("\n".join(texts), format="lines", **options).decode().splitlines()

    def _written(self, emit, content, against=None, format=None, **settings):
        self.engine.checks.clear()  # The inputs of earlier searches are about to be written over.
        api.search(
            self._saved("in", content),
            Settings(**settings),
            emit=emit,
            output=self.folder / "out",
            against=None if against is None else self._saved("other", against),
            session=Session(self.engine, Options(format=format)),
        )
        return (self.folder / "out").read_bytes()

    def _saved(self, name, content):
        (self.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return [str(self.folder / name)]


@pytest.fixture
def lsh(inline, tmp_path, small_splits):
    return Lsh(inline, tmp_path)
