from playwright.sync_api import expect

from tests.workshop.test_server import WORKSHOP, secret_of

SLOW = {"timeout": 60_000}


def test_a_class_predicts_follows_and_outlasts_a_restart(start_server, visit):
    server = start_server([*WORKSHOP, "--port", "0"])
    instructor, learner = visit(server), visit(server)
    instructor.open("instructor", secret=(secret := secret_of(server)))
    learner.open("who-shares-a-mean").choose("neighbour", "Layer norm")
    assert "when the instructor reveals it" in learner.text(3)
    assert "The answer:" not in learner.text(3)
    tally = instructor.page.locator(".st-key-tally-neighbour")
    expect(tally).to_contain_text("Layer norm · 1 vote", **SLOW)
    expect(tally).to_contain_text("1 of 1 have answered")

    tally.get_by_role("button", name="Reveal the answer").click()
    expect(learner.step(3)).to_contain_text("The answer: Batch norm", **SLOW)
    with instructor.page.expect_download() as download:
        instructor.page.get_by_role("button", name="Download the tallies").click()
    table = download.value.path().read_text("utf-8-sig")
    assert "change too?,Layer norm,no,1" in table and secret not in table

    instructor.open("lab", "#step=2", v=1, hunt=2)
    instructor.page.get_by_role("button", name="Offer this view").click()
    go = learner.page.get_by_role("link", name="Go there")
    assert go.get_attribute("href", **SLOW) == "/lab?v=1&hunt=2#step=2"
    go.click()
    learner.page.wait_for_url("**/lab*")
    learner.settle(0).choose("h2-padding", "1")
    instructor.page.close()

    server.stop()
    expect(learner.page.locator("#class-bar")).to_contain_text("out of reach", **SLOW)
    learner.act(lambda: start_server([*WORKSHOP, "--port", str(server.port)]))
    assert learner.parameters == {"v": "1", "hunt": "2", "h2-padding": "1"}
    assert "You have exposed it" in learner.text(2)
    expect(learner.step(2)).to_be_in_viewport()
    learner.choose("h2-padding", "0")
    assert "This input hides the mistake" in learner.text(2)
