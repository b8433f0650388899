"""A tiny stand-in for PostgreSQL's source, which compiles in a moment, and ways to watch it being built."""

import contextlib
import difflib
import functools
import http.server
import os
import subprocess
import tempfile
import threading
from pathlib import Path

from support.programs import pgdrill

ASYNC = "src/backend/commands/async.c"
HEADER = "src/include/limit.h"
TREE = {
    "configure": """\
PACKAGE_VERSION='15.1'
echo configure >> "$HOME/steps"
for word; do case $word in CFLAGS=*|CC=*) echo "$word";; esac; done > src/Makefile.global
""",
    "src/backend/Makefile": """\
include ../Makefile.global
-include main.d commands/async.d
BIN = $(DESTDIR)/usr/local/pgsql/bin
%.o: %.c
\t@echo $(notdir $<) >> "$$HOME/steps"
\t$(CC) $(CFLAGS) $(COPT) -I../include -MMD -MP -c $< -o $@
postgres: main.o commands/async.o
\t$(CC) $^ -o $@
install: postgres
\tmkdir -p "$(BIN)" && cp postgres "$(BIN)/postgres" && cp postgres "$(BIN)/initdb"
\ttouch "$$HOME/steps" && cp "$$HOME/steps" "$(BIN)"
\t@while [ -e "$$HOME/../../../hold" ]; do echo $$$$ > "$$HOME/held"; sleep 0.05; done
""",
    "src/backend/main.c": """\
#include <stdio.h>
#include "limit.h"
int answer(void);
int main(int argc, char **argv) {
    return (argc > 1 ? puts("postgres (PostgreSQL) 15.1") : printf("%d %d", answer(), LIMIT)) < 0;
}
""",
    ASYNC: "/* caf\u00e9 */\nint answer(void)\n{\n\treturn 1;\n}\n",
    HEADER: "#define LIMIT 10\n",
    ".gitignore": "*.o\n",
}


def write_tree(root):
    for name, text in TREE.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    return root


def diff(name, old, new):
    lines = [text.splitlines(keepends=True) for text in (TREE[name], TREE[name].replace(old, new))]
    return "".join(difflib.unified_diff(*lines, f"a/{name}", f"b/{name}"))


class Workshop:
    """A source tree and an empty cache, where the server user can reach them."""

    def __init__(self, root):
        self.root = root
        self.source = write_tree(root / "source")
        self.cache = root / "cache"
        self.hold = root / "hold"
        (root / "apt.conf").write_text(
            f'Dir::Etc::SourceList "{root}/sources.list"; Dir::Etc::SourceParts "{root}/no";'
        )
        self.env = {
            **os.environ,
            "PGDRILL_CACHE": str(self.cache),
            "PGDRILL_RELEASES_URL": (root / "no").as_uri(),
            "APT_CONFIG": str(root / "apt.conf"),
            "no_proxy": "127.0.0.1",
        }

    def build(self, *args, source="source", status=0, **options):
        options.setdefault("env", self.env)
        if source:
            args = (*args, "--source", source)
        return pgdrill("build", *args, status=status, cwd=self.root, **options)

    def answers(self, *args, **options):
        """Return what each build's server prints: the values from async.c and from the header."""
        prefixes = self.build(*args, **options).stdout.splitlines()
        return [subprocess.check_output([f"{prefix}/bin/postgres"], text=True) for prefix in prefixes]

    def steps(self):
        """Return what was configured and compiled, for the builds that are new since the last call."""
        logs = list(self.cache.glob("builds/*/bin/steps"))
        steps = sorted(step for log in logs for step in log.read_text().split())
        for log in logs:
            log.unlink()
        return steps

    def patch(self, name, *change):
        (self.root / name).write_text(diff(*change), encoding="utf-8")

    def tarball(self, name):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["tar", "-caf", name, "source"], cwd=self.root, check=True)
        return self.root / name

    def git(self, *words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        return subprocess.check_output(["git", *identity, *words], cwd=self.source, env=self.env, text=True)

    def commit(self, name, old, new):
        (self.source / name).write_text(TREE[name].replace(old, new), encoding="utf-8")
        self.git("add", ".")
        self.git("commit", "-qm", new or "start")


@contextlib.contextmanager
def open_workshop():
    with tempfile.TemporaryDirectory(prefix="pgdrill-test-") as name:
        Path(name).chmod(0o755)
        yield Workshop(Path(name))


@contextlib.contextmanager
def serve(folder):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
