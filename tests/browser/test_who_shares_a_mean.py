def test_pointing_lights_the_set_and_shows_its_arithmetic(app):
    app.open("who-shares-a-mean")
    board = app.board("sets")
    assert "(1 − 3.5) ÷ √(5.25 + eps) = −1.09" in board.point(0)
    assert board.lit == [0, 1, 2, 3, 16, 17, 18, 19, 32, 33, 34, 35, 48, 49, 50, 51]
    app.choose("norm", "Instance norm")
    assert "(7 − 4) ÷ √(5 + eps) = 1.34" in board.point(3)
    assert board.lit == [0, 1, 2, 3, 32, 33, 34, 35]
    app.slide("shift", 2).choose("photo", "Coffee").choose("neighbour", "Batch norm")
    assert app.parameters == {
        "v": "1",
        "norm": "instance",
        "shift": "2",
        "photo": "coffee",
        "neighbour": "0",
    }
    assert "8 of 32 outputs move" in app.board("moved").point(0)
