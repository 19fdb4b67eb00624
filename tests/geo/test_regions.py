import pytest

from gee_agb.geo.regions import find_region


@pytest.mark.parametrize(
    ("typed", "looked_up"),
    [
        ("湖南省", "Hunan, China"),
        ("广西壮族自治区", "Guangxi"),
        ("内蒙古自治区", "Nei"),
        ("重庆市", "Chongqing"),
        ("吉林", "Jilin"),
        ("吉林市", "吉林市"),
        ("湖南省宁乡县", "湖南省宁乡县"),
        ("海南藏族自治州", "海南藏族自治州"),
    ],
)
def test_a_place_named_after_a_province_is_not_taken_for_it(typed, looked_up):
    assert find_region(typed).province == looked_up
