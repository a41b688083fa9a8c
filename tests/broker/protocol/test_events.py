import pytest

from broker.protocol import events as e
from web.conversation import rows
from web.templating import macro

each_kind = pytest.mark.parametrize("kind", e.STORED.values(), ids=e.STORED)
PLANNED_IN_CODE = {
    *(e.ChildStarted, e.ChildReported),
    *(e.PlanReviewed, e.MemoryChanged),
    *(e.SessionCreated, e.Configured, e.Forked, e.Imported, e.UserMessage, e.AssistantMessage, e.Notice),
    *(e.TurnEnded, e.Compacted, e.Rewound, e.Reverted, e.Restored, e.JobStarted, e.JobEnded),
}


@each_kind
def test_an_event_declares_its_traits(kind):
    assert "traits" in vars(kind), f"Give {kind.__name__} its `traits`: see EventTraits."


@each_kind
def test_the_traits_name_what_the_event_has(kind):
    assert set(kind.traits.copied) <= set(kind.model_fields)
    assert all(name in kind.model_fields or hasattr(kind, name) for name in kind.traits.searched)


@each_kind
def test_an_event_that_reaches_the_model_says_what_it_tells(kind):
    assert kind.traits.to_model == ("model_text" in vars(kind))


@each_kind
def test_an_event_that_is_shown_has_a_row(kind):
    if kind in PLANNED_IN_CODE:
        assert kind.traits.shown
    elif kind.traits.shown:
        assert macro(rows.TEMPLATE, kind.type).arguments == ("seq", "event")
