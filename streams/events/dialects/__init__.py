"""Events of other trackers, translated into Sidecart's own."""
