"""Completing a task's suggestions from the config of their run."""

from dataclasses import replace

from mlcli.core.findings import Diagnosis, Suggestion
from mlcli.workflows.config import Config

_MAX_SUGGESTIONS = 3


def complete_suggestion(suggestion: Suggestion, config: Config) -> Suggestion:
    """Give a suggestion every option that its command needs, and not only those that change."""
    changes = dict(suggestion.options)
    if suggestion.command == "train":
        algorithm, params = changes.pop("algorithm"), changes.pop("params")
        full = replace(config, **changes).with_algorithm(algorithm, params)
    elif suggestion.command == "compare":
        full = replace(config.without_algorithm(), params=config.cost_params, **changes)
    else:
        return replace(suggestion, options={key: value for key, value in changes.items() if value})
    return replace(suggestion, options=full.get_given())


def complete_diagnosis(diagnosis: Diagnosis, config: Config) -> Diagnosis:
    full = [complete_suggestion(suggestion, config) for suggestion in diagnosis.next]
    distinct = [suggestion for i, suggestion in enumerate(full) if suggestion not in full[:i]]
    return diagnosis.with_suggestions(distinct[:_MAX_SUGGESTIONS])
