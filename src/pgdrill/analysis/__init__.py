"""From a run folder to numbers, verdicts and findings. Nothing here prints."""
