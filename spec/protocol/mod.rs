//! Manual runs, subscriptions, terminals, templates and steps.
