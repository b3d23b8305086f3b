# This charm has no actions.
{}
