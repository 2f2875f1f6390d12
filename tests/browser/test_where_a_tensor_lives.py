def test_a_cell_is_found_in_memory_and_arms_bug_is_switched_off(app):
    app.open("where-a-tensor-lives")
    strip = app.board("strip")
    assert strip.texts[18:24] == ["1", "11", "21", "2", "12", "22"]
    assert "2×1 + 1×9 + 2×3 = address 17" in strip.point(17)
    app.choose("layout", "NC4HW4")
    assert "2×1 + 1×12 + 2×4 = address 22" in strip.point(17)
    assert "A spare cell" in strip.point(21)
    assert "2 vector loads and 3 single loads make 44" in app.board("vectors").caption
    assert "11,696 cells never written" in app.text(6)
    app.toggle("fix")
    assert "Every cell is written. The channels' means are 0.58, 0.432, 0.327" in app.text(6)
