import re

import lazyir


def faults(graphs):
    """The errors and warnings."""
    return [finding for finding in lazyir.check(graphs).findings if finding.severity != "note"]


def stripped(lines):
    """As a stock torch-xla 2.2 or later prints them."""
    return [re.sub(r"\), .*", ")", line) for line in lines]
