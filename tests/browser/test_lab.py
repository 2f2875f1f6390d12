import re
import shutil

from normviz.lab import EXERCISES


def test_a_kernel_is_marked_and_nothing_typed_is_lost(app, server, opencl):
    secret = re.search(r"secret=(\S+)", server.output)[1]
    app.open("lab", secret=secret, v=1, exercise="tree-sum")
    assert app.parameters == {"v": "1", "exercise": "tree-sum"}
    assert secret not in app.page.evaluate("document.cookie") + app.page.content()
    editor = app.page.get_by_label("Your kernel", exact=True)
    solution = EXERCISES["tree-sum"].source("solution")

    def run(text):
        editor.fill(text)
        app.act(lambda: editor.press("Control+Enter"))

    run(solution.replace("me + gap", "me + gapp"))
    assert "Line 7: use of undeclared identifier 'gapp'" in app.text(1)
    assert app.page.locator(".gutter .flagged").all_inner_texts() == ["7"]
    if shutil.which("oclgrind"):  # the workshop's demonstration: no barrier in the loop
        run("".join(solution.rsplit("barrier(CLK_LOCAL_MEM_FENCE);", 1)))
        assert "Line 7: A race." in app.text(1) and "Your kernel clamps" not in app.text(1)
    run(solution)
    assert "Solved." in app.text(1)
    total = EXERCISES["tree-sum"].trials[0].inputs["x"].sum()
    assert f"line 8, slots[0] held {total:g}." in app.board("slots").point(64)

    app.page.get_by_role("button", name="Worked solution").click()
    app.page.get_by_test_id("stPopoverBody").get_by_text("kernel void tree_sum").wait_for()
    app.page.keyboard.press("Escape")

    editor.press("Control+End")
    editor.press_sequentially("// never run")
    app.choose("exercise", "1. A max window").choose("exercise", "4. A tree sum").reload()
    assert editor.input_value() == solution + "// never run"
    app.page.get_by_role("button", name="Start over").click()
    assert editor.input_value() == EXERCISES["tree-sum"].source("starter")
    app.page.get_by_role("button", name="Bring my work back").click()
    assert editor.input_value() == solution + "// never run"


def test_a_visitor_hunts_a_bug(app):
    app.open("lab")
    assert not app.page.locator("textarea").count()
    assert "This input hides the mistake" in app.text(2)
    app.choose("h1-signs", "negative")
    assert "You have exposed it" in app.text(2)
    suspects = app.page.locator(".st-key-accusation [role=radiogroup] label")
    app.act(suspects.filter(has_text="NaN").click)
    assert "would pass on this input" in app.text(2)
    app.act(suspects.filter(has_text="starts").click)
    assert "Caught: max-start-value" in app.text(2)
