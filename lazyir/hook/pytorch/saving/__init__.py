"""From a finding to its capture, with the calls that show the fault again."""
