from playwright.sync_api import expect

TOKEN = "a-secret-of-some-length"


def test_pasting_text_and_trying_a_route(start, visit, model, tmp_path):
    model.save(tmp_path / "m")
    server = start("serve", "m", env={"FEWLABEL_TOKEN": TOKEN})
    page = visit(server)
    page.fill("input[type=password]", TOKEN)
    page.keyboard.press("Enter")
    text = "😀 <b>xe</b> gặp ông Dũng đi ở Huế"
    page.fill("textarea", text)
    page.keyboard.press("Control+Enter")
    expect(page.locator(".found mark").last).to_have_text("Huế")
    expect(page.locator(".found")).to_have_text(text)

    page.get_by_role("link", name="Routes").click()
    page.get_by_role("button", name="Send").first.click()
    expect(page.locator("pre")).to_contain_text('"label": "LOC"')
