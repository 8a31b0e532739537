"""Works every page of the console in Chromium. Usage: console.py URL KEY SHOP_URL"""

import base64
import os
import re
import shutil
import sys

from playwright.sync_api import expect, sync_playwright

URL, KEY, SHOP = sys.argv[1:]
SCREENSHOTS = os.environ.get("SCREENSHOTS")
DESK, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 780}
HOSTILE = "<img src=x onerror=alert(1)>"
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
SPEC = """
openapi: 3.0.3
info: {title: Shop}
security: [{user: []}]
components: {securitySchemes: {user: {type: http, scheme: bearer}}}
paths:
  /orders:
    get: {operationId: listOrders, summary: List the orders of the signed-in customer}
    post: {operationId: importOrders, requestBody: {content: {application/xml: {schema: {type: object}}}}}
  /orders/search:
    post: {operationId: searchOrders, summary: "Search <b>orders</b>"}
  /orders/{id}:
    get: {operationId: getOrder, summary: Get one order}
    delete:
      operationId: cancelOrder
      summary: Cancel an order and refund it
      parameters: [{name: id, in: path, schema: {type: integer}}]
"""
GRAPH = """from,type,to
Billing,depends_on,Ledger
Checkout,depends_on,Billing
Checkout,depends_on,Catalogue
Payments team,owns,Billing
Payments team,owns,Ledger
Billing,notifies,Checkout
Billing,calls,<svg onload=alert(1)>
"""
# Whether anything sticks out sideways, and the controls that a screen reader could not name.
AUDIT = """() => ({
  overflows: [document.documentElement, ...document.querySelectorAll('main, .view')]
    .some((it) => it.scrollWidth > it.clientWidth + 1),
  unnamed: [...document.querySelectorAll('a, button, input, select, textarea')]
    .filter((it) => it.checkVisibility() && !(it.ariaLabel || it.labels?.length || it.textContent.trim()))
    .map((it) => it.outerHTML),
})"""


def file(name, text):
    return {"name": name, "mimeType": "text/plain", "buffer": text.encode()}


def look(name):
    """Checks the page as it is, on a desk in light and dark, and on a phone."""
    backgrounds = set()
    for kind, size, scheme in [("phone", PHONE, "light"), ("dark", DESK, "dark"), ("light", DESK, "light")]:
        page.set_viewport_size(size)
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate(AUDIT) == {"overflows": False, "unnamed": []}, (name, kind, page.evaluate(AUDIT))
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        if SCREENSHOTS:
            page.screenshot(path=f"{SCREENSHOTS}/{name}-{kind}.png")
    assert len(backgrounds) == 2, backgrounds


def reach(name):
    """Moves the focus to the control of that name with Tab alone."""
    wanted = page.get_by_role("button", name=name).or_(page.get_by_role("link", name=name)).first
    expect(wanted).to_be_visible()
    for _ in range(120):
        if wanted.evaluate("it => it === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab never reaches {name}")


def press(name):
    reach(name)
    page.keyboard.press("Enter")


def go(name):
    page.get_by_role("navigation").get_by_role("link", name=name).press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text(name)


def shows(text):
    expect(page.get_by_text(text).first).to_be_visible()


def sign_in():
    page.goto(URL)
    page.get_by_label("API key").fill("wrong")
    page.keyboard.press("Enter")
    shows("this key is unknown")
    look("sign-in")
    page.goto("about:blank")
    page.goto(f"{URL}#key={KEY}")
    shows("What would you like to do?")
    assert KEY not in page.url
    look("welcome")
    press("Acting as")
    for label, value in [("Tenant", "acme"), ("User", "ada"), ("Credential key", "shop"), ("Token", "token-of-ada")]:
        page.get_by_label(label, exact=True).fill(value)
    look("identity")
    page.keyboard.press("Enter")
    shows("acme")
    assert "token-of-ada" not in page.evaluate("JSON.stringify([sessionStorage, localStorage])")


def apis():
    go("APIs")
    page.get_by_label("OpenAPI or Swagger").set_input_files(file("shop.yaml", SPEC))
    press("Scan")
    page.get_by_text("1 operation can't be used").click()
    shows("application/xml")
    shows("Search <b>orders</b>")
    page.get_by_label("Target").fill(SHOP)
    press("Pick all")
    page.get_by_label("searchOrders asks").uncheck()
    look("review")
    press("Confirm 4 operations")
    shows("shop now has 4 tools")
    page.get_by_text("4 operations").click()
    expect(page.get_by_text("asks first")).to_have_count(1)
    look("apis")


def chat():
    go("Chat")
    image = {"name": "dot.png", "mimeType": "image/png", "buffer": base64.b64decode(PNG)}
    page.locator("[type=file]").set_input_files([file("complaint.txt", "It came broken."), image])
    page.keyboard.type("Cancel order 7, please")
    page.keyboard.press("Enter")
    shows("Allow cancelOrder?")
    expect(page.locator(".asking")).to_contain_text("DELETE /orders/{id}id9007199254740993")
    look("approval")
    press("Allow once")
    expect(page.get_by_role("cell", name="Desk lamp")).to_be_visible()
    shows("<script>alert(1)</script>")
    expect(page.locator(".prose strong em, .prose s")).to_have_text(["not", "five"])
    shows("complaint.txt")
    assert page.get_by_alt_text("dot.png").evaluate("it => it.naturalWidth") == 1
    assert page.locator("main img").count() == 1 and page.locator("[href^=javascript]").count() == 0
    page.locator(".tool summary").first.press("Enter")
    shows(HOSTILE)
    look("chat")

    expect(page.get_by_role("button", name="Send")).to_be_visible()
    page.get_by_label("Message").fill("Give customers longer to return things")
    page.get_by_label("Message").press("Enter")
    page.get_by_label("30 days").check()
    look("question")
    press("Answer")
    expect(page.locator(".asking .added")).to_contain_text("30 days")
    # Whoever opens the session sees the same approval.
    page.reload()
    expect(page.locator(".asking .removed")).to_contain_text("14 days")
    look("diff")
    press("Allow once")
    shows("The policy now gives 30 days.")
    expect(page.locator(".tool .added")).to_be_visible()

    expect(page.get_by_role("button", name="Send")).to_be_visible()
    page.get_by_label("Message").fill("And abroad?")
    page.get_by_label("Message").press("Enter")
    shows("Let me think about")
    press("Stop")
    shows("Stopped.")


def sessions():
    press("Trace")
    expect(page.locator(".waterfall")).to_have_count(3)
    page.locator(".waterfall summary", has_text="getOrder").click()
    shows(HOSTILE)
    assert page.locator(".span.approval").first.bounding_box()["width"] > 3
    look("trace")
    go("Sessions")
    look("sessions")
    with page.expect_download() as download:
        press("Export")
    assert "Cancel order 7" in download.value.path().read_text()
    press("Erase")
    look("erase")
    page.get_by_role("dialog").get_by_role("button", name="Erase").click()
    shows("No sessions yet")


def knowledge():
    go("Knowledge")
    text = f"# Handbook\n\n## Leave\n\nEveryone has 25 days of paid leave a year. {HOSTILE}\n"
    page.get_by_label("Markdown, text").set_input_files([file("handbook.md", text), file("broken.pdf", "%PDF-1.4")])
    page.get_by_label("Collection").fill("staff handbook")
    press("Upload")
    shows("Stored 1 document")
    shows("broken.pdf:")
    look("knowledge")
    press("staff handbook")
    page.get_by_role("searchbox").fill("paid leave")
    page.get_by_role("searchbox").press("Enter")
    shows(HOSTILE)
    look("search")


def graph():
    go("Graph")
    page.get_by_label("CSV or JSON Lines").set_input_files(file("systems.csv", GRAPH))
    page.get_by_label("Space").fill("systems")
    press("Import")
    shows("7 relations")
    press("systems")
    page.get_by_label("Entity").fill("Billing")
    page.get_by_label("Entity").press("Enter")
    expect(page.locator(".node")).to_have_count(6)
    look("graph")
    press("Explore Ledger")
    expect(page.locator(".matched")).to_contain_text("Ledger")


def memory():
    go("Memory")
    for text in ["Approves invoices for the Lisbon office", HOSTILE]:
        page.get_by_label("Remember").fill(text)
        page.get_by_label("Remember").press("Enter")
        expect(page.get_by_role("cell", name=text)).to_be_visible()
    look("memory")
    press("Forget")
    page.get_by_role("dialog").get_by_role("button", name="Forget").click()
    expect(page.get_by_role("row")).to_have_count(2)


def administration():
    go("Tools and plugins")
    expect(page.get_by_role("row", name="cancelOrder")).to_contain_text("asks first")
    expect(page.get_by_role("row", name=re.compile("^tool-bash"))).to_contain_text("disabled")
    look("system")
    go("Keys and usage")
    for label, value in [("Name", "Kiosk"), ("Pin to user", "bo")]:
        page.get_by_label(label).fill(value)
    press("Make key")
    key = page.locator(".secret").inner_text()
    look("keys")
    page.goto(f"{URL}#key={key}")
    shows("What would you like to do?")
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_count(5)


with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport=DESK)
    expect.set_options(timeout=30_000)
    faults = []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("dialog", lambda dialog: faults.append("a script ran"))
    page.on("console", lambda said: said.type == "error" and "401" not in said.text and faults.append(said.text))
    page.on("request", lambda sent: sent.url.startswith((URL, "data:", "blob:")) or faults.append(sent.url))
    try:
        for part in [sign_in, apis, chat, sessions, knowledge, graph, memory, administration]:
            part()
    finally:
        assert not faults, faults
