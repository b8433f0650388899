"""What the registry knows of this instrument."""

from pgdrill.instruments.base import Instrument
from pgdrill.instruments.host.readings import HostSamples
from pgdrill.instruments.host.summary import HOST_SHARES

# Its recorder runs throughout an attach or a watch, so it has no pass.
INSTRUMENT = Instrument(readings=(HostSamples,), parts=(HOST_SHARES,))
