import pytest

from dmtool.io.output import whole_file
from dmtool.jobs.lsh.emit import write_corpus
from dmtool.jobs.lsh.run import search
from dmtool.jobs.lsh.settings import Settings
from dmtool.options import Options
from tests.support import rows_of


class Lsh:
    def __init__(self, engine, folder):
        self.engine, self.folder = engine, folder

    def search(self, content, against=None, format=None, emit="clusters", skip_bad=False, **settings):
        def inputs(name, data):
            (self.folder / name).write_bytes(data if isinstance(data, bytes) else data.encode())
            return [str(self.folder / name)]

        other, options = (
            None if against is None else inputs("other", against),
            Options(format=format, skip_bad=skip_bad),
        )
        return search(self.engine, inputs("in", content), other, options, Settings(**settings), emit)

    def pairs(self, *arguments, **options):
        return rows_of(self.search(*arguments, emit="pairs", **options).pairs(), self.engine)

    def keepers(self, *arguments, **options):
        return {
            member: kept
            for kept, member in rows_of(self.search(*arguments, **options).clusters(), self.engine)
        }

    def unique(self, *arguments, **options):
        with whole_file(self.folder / "out") as output:
            write_corpus(self.search(*arguments, emit="unique", **options), output, [], False, "utf-8")
        return (self.folder / "out").read_bytes()

    def marked(self, *arguments, **options):
        with whole_file(self.folder / "out") as output:
            write_corpus(self.search(*arguments, emit="marked", **options), output, [], True, "utf-8")
        return (self.folder / "out").read_bytes()

    def kept(self, *texts, **options):
        return self.unique("\n".join(texts), format="lines", **options).decode().splitlines()


@pytest.fixture
def lsh(inline, tmp_path, small_splits):
    return Lsh(inline, tmp_path)
