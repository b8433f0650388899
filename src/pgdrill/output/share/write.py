"""Write the mail and its attachment."""

import re
from dataclasses import replace
from pathlib import Path

from pgdrill.benchmark.summary import summarize_benchmark
from pgdrill.errors import PgdrillError, UsageError
from pgdrill.output.share.attachment import attachment
from pgdrill.output.share.disclosure import choose_files, public_manifest, refuse_secret_labels
from pgdrill.output.share.mail import mail_text
from pgdrill.output.summary import summary_text
from pgdrill.runs.files import write_file
from pgdrill.runs.reader import Run
from pgdrill.system.credentials import HIDDEN
from pgdrill.system.invocation import without_paths
from pgdrill.system.progress import say, warn
from pgdrill.tables import Format


@without_paths()
def share_run(run: Run, out: Path | None, show: list[str], attach: list[Path], omit: list[Path]) -> None:
    path = run.path
    if run.manifest.kind != "collect":
        raise UsageError(f"{path} is of a live server, which others cannot repeat. Paste `pgdrill summary {path}`")
    if parts := run.manifest.parts:
        raise UsageError(f"{path} is of several hosts. Share one's part, such as {path / parts[0].folder}")
    refuse_secret_labels(run)
    files = choose_files(run, attach, omit)
    summary = summarize_benchmark(run)  # A verdict can depend on the settings, so this comes before they are hidden.
    run = replace(run, manifest=public_manifest(run.manifest, show, files))
    if not summary.results:
        raise PgdrillError(f"{path} holds no finished measurement")
    name = "pgdrill-" + re.sub(r"\D", "", run.manifest.started)[:14]
    inside, out = out or path, out or path / "share"
    mail, archive = out / "mail.txt", out / f"{name}.tar.gz"
    bundle = attachment(run.manifest, files.contents)
    bundle.files["summary.txt"] = summary_text(run, summary, Format.TEXT).encode(errors="replace")
    if not run.manifest.options:
        warn("this run kept no copies of its scripts and patches: attach your own, and check the command's paths")
    for file in files.left_out:
        warn(f"{file.path} is not attached, and whoever repeats the run may need it. To send it, add --attach")
    if HIDDEN in bundle.command_text():
        warn(f"whoever repeats the run must replace {HIDDEN} in its settings. To show a value, add --show SETTING")
    text = mail_text(run.manifest, summary, bundle, name)
    if mail.exists() and mail.read_text(errors="replace") != text:
        raise PgdrillError(f"{mail} exists and may hold your edits: move it, or choose another --out")
    write_file(archive, bundle.archive(name), inside)
    write_file(mail, text, inside)
    print(text, end="")
    say(f"\nThe text is in {mail}. Attach {archive}")
