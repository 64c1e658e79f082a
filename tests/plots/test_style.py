import pytest

from fpgame.plots.style import log_y, new_figure, pixels


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ((5e-13, 5e-10), {"10⁻¹²", "10⁻¹¹", "10⁻¹⁰"}),
        ((0.5, 2.5), {"6×10⁻¹", "10⁰", "2×10⁰"}),
    ],
)
def test_logarithmic_ticks_say_where_they_are(limits, expected):
    figure, (axes,) = new_figure()
    log_y(axes)
    axes.set_ylim(limits)
    pixels(figure)
    labels = axes.get_yticklabels(which="both")
    shown = {each.get_text() for each in labels if limits[0] < each.get_position()[1] < limits[1]}
    assert shown - {""} == expected
