from conditions_table import MANUAL, with_current_table


def test_the_table_of_conditions_is_current():
    text = MANUAL.read_text("utf-8")
    assert text == with_current_table(text), "run tests/conditions_table.py"
