"""What the registry knows of this instrument."""

from pgdrill.instruments.base import Instrument
from pgdrill.instruments.sessions.readings import Sessions, StuckSessions

# Its recorder runs throughout an attach or a watch, so it has no pass.
INSTRUMENT = Instrument(readings=(Sessions, StuckSessions))
