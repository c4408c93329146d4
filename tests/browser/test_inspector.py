"""Drives the inspector in Chromium, with demo traffic. Run `make test-browser`.

With SCREENSHOTS set to a folder, it also saves each view there.
"""

import asyncio
import os
import re
import shutil
import signal
from pathlib import Path

import pytest
import yaml
from playwright.async_api import async_playwright, expect

from gateway.cli import main
from tests.support.gateways import free_port
from tests.support.provider import Raw, failure
from tests.support.replies import Turn, frames

CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
QUESTION = [{"role": "user", "content": "What is the weather in Paris?"}]
MARKUP = '<script>window.ran = 1</script><img src=x onerror="window.ran = 1"><b>bold</b>'


def tools(name="get_weather"):
    return [{"type": "function", "function": {"name": name, "parameters": CITY}}]


async def ask(gateway, model="demo", **fields):
    return await gateway.ask(model, **{"messages": QUESTION, "tools": tools(), **fields})


@pytest.fixture
def start(serve, provider):
    def with_inspector(**config):
        providers = {"demo": {}, "local": {"base_url": provider.url, "max_concurrent": 2}}
        models = {"demo": "demo/demo", "smart": ["local/qwen3", "demo/markup"]}
        usual = {"providers": providers, "models": models, "inspector": True}
        return serve(
            **{
                **usual,
                "defaults": {"retries": 2},
                "prices": {"*": {"input": 2, "output": 8}},
                **config,
            }
        )

    return with_inspector


@pytest.fixture
async def gateway(start):
    return await start()


@pytest.fixture
async def page():
    """A page on which any script error or breach of the security policy fails the test."""
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        context = await browser.new_context(
            viewport={"width": 1280, "height": 800},
            permissions=["clipboard-read", "clipboard-write"],
        )
        page, problems = await context.new_page(), []

        def note_error(message):
            if message.type == "error" and "Failed to load" not in message.text:
                problems.append(message.text)

        page.on("pageerror", problems.append)
        page.on("console", note_error)
        yield page
        await browser.close()
    assert problems == []


def rows(page):
    return page.locator("tbody tr")


def side(page, title):
    return page.locator(".side", has_text=title)


async def press(page, label):
    await page.get_by_role("button", name=label, exact=True).click()


async def copied_by(page, label):
    await press(page, label)
    await expect(page.get_by_role("button", name="Copied")).to_be_visible()
    return await page.evaluate("navigator.clipboard.readText()")


async def run_in_shell(command):
    shell = await asyncio.create_subprocess_shell(command, stdout=asyncio.subprocess.PIPE)
    return (await shell.communicate())[0].decode()


async def open_latest(page, gateway):
    await page.goto(gateway.url + "/inspect")
    await rows(page).first.click()


async def test_the_empty_lists_command_gives_a_request_whose_repairs_are_explained(page, gateway):
    await page.goto(gateway.url + "/inspect")
    assert "get_weather" in await run_in_shell(await copied_by(page, "Copy command"))
    await expect(rows(page)).to_contain_text(re.compile(r"demo/demo.*ok.*4 repairs.*\$0"))
    await rows(page).click()
    await expect(side(page, "The provider sent")).to_contain_text(
        re.compile(r'\(no id\)\{\}\{"city"')
    )
    await expect(side(page, "The client got")).to_contain_text('"city": "Paris"')
    await expect(page.locator(".changes")).to_contain_text(
        "A call came with no id, and was given one."
    )
    await press(page, "Raw")
    await expect(side(page, "The client got")).to_contain_text('"finish_reason": "tool_calls"')


async def test_the_list_is_filtered_and_paused(page, gateway, provider):
    for model in ("demo", "demo/invalid", "local/plain"):
        await ask(gateway, model)
    await page.goto(gateway.url + "/inspect")
    await expect(rows(page)).to_have_count(3)
    for label, wanted in (("Failed", ["invalid"]), ("Repaired", ["invalid", "demo/demo"])):
        await press(page, label)
        await expect(rows(page)).to_have_text([re.compile(word) for word in wanted])
        await press(page, label)
    await page.get_by_label("Filter").fill("LOCAL ok")
    await expect(rows(page)).to_have_text([re.compile("plain")])
    await page.get_by_label("Filter").fill("")
    await press(page, "Pause")
    await ask(gateway)
    for _ in range(2):
        async with page.expect_response(re.compile("api/requests")):
            pass
    await expect(rows(page)).to_have_count(3)
    await press(page, "Pause")
    await expect(rows(page)).to_have_count(4)


async def test_an_open_request_is_followed_to_its_end(page, gateway, provider):
    steps, go_on = frames("openai-chat", Turn("Hello, world.")), asyncio.Event()
    provider.play(Raw([*steps[:2], go_on, *steps[2:]]))
    asking = asyncio.create_task(ask(gateway, "smart", stream=True))
    await open_latest(page, gateway)
    await expect(rows(page)).to_contain_text("open")
    await expect(side(page, "The client got")).to_contain_text("Hello")
    go_on.set()
    await asking
    await expect(side(page, "The client got")).to_contain_text("Hello, world.")
    await expect(rows(page)).not_to_contain_text("open")


@pytest.mark.parametrize(
    ("model", "steps"),
    [
        ("smart", ["local/qwen3.*503.*It is down", "demo/markup.*Fallback"]),
        ("local/qwen3", ["It is down", "Waited", "Retry"]),
        ("demo/reask", ["broken_call", "Re-ask"]),
        ("demo/no-tools", ["400", 'Adapted with tools: "emulated"']),
    ],
)
async def test_the_timeline_tells_what_followed_each_failure(page, gateway, provider, model, steps):
    provider.play(failure(503, "It is down."), Turn("Ok."))
    await ask(gateway, model)
    await open_latest(page, gateway)
    await expect(page.locator(".step")).to_have_text([re.compile(step) for step in steps])


async def test_a_request_has_a_link_a_conversation_and_both_bodies(page, gateway):
    reply = await ask(gateway, "smart")
    await page.goto(f"{gateway.url}/inspect#/requests/{reply.headers['x-request-id']}")
    await press(page, "Conversation")
    await expect(page.locator(".turn")).to_have_text(
        "userWhat is the weather in Paris?", use_inner_text=False
    )
    await press(page, "Request")
    await expect(page.locator(".differs")).to_have_text(['"model": "smart",', '"model": "qwen3",'])
    await page.goto(f"{gateway.url}/inspect#/requests/unknown")
    await expect(page.locator("#request")).to_contain_text("This request is not kept")


async def test_a_capture_replays_and_the_curl_command_runs(page, gateway, tmp_path, capsys):
    await ask(
        gateway,
        "demo/markup",
        headers={"authorization": "Bearer a-key-of-the-client"},
        user="it's $(x)",
    )
    await open_latest(page, gateway)
    async with page.expect_download() as download:
        await press(page, "Download capture")
    await (await download.value).save_as(tmp_path / "saved.json")
    assert main(["replay", str(tmp_path / "saved.json")]) == 0
    assert "markup_recovered" in capsys.readouterr().out
    command = await copied_by(page, "Copy as curl")
    assert "a-key-of-the-client" not in command and "get_weather" in await run_in_shell(command)


async def test_targets_show_breakers_and_learned_quirks(page, start, provider):
    gateway = await start(defaults={"breaker_failures": 1})
    provider.play(failure(503))
    for model in ("smart", "demo/no-tools"):
        await ask(gateway, model)
    await page.goto(gateway.url + "/inspect#/targets")
    card = page.locator(".target")
    await expect(card.filter(has_text="local/qwen3")).to_contain_text(
        re.compile("breaker open.*0 of 2 slots")
    )
    await expect(card.filter(has_text="demo/markup")).to_contain_text("100% of 1 repaired")
    config = yaml.safe_load(await copied_by(page, "Copy config"))
    assert config == {"model_quirks": {"demo/no-tools": {"tools": "emulated"}}}


async def test_markup_in_a_prompt_a_tool_and_a_model_stays_text(page, gateway, provider):
    provider.play(
        lambda r: Turn(
            MARKUP,
            MARKUP,
            calls=[(MARKUP, r.body["tools"][0]["function"]["name"], {"city": MARKUP})],
        )
    )
    await ask(
        gateway,
        f"local/{MARKUP}",
        messages=[{"role": "user", "content": MARKUP}],
        tools=tools(MARKUP),
    )
    await open_latest(page, gateway)
    await expect(rows(page)).to_contain_text(MARKUP)

    async def shows_it_as_text(place):
        await expect(page.locator(place).first).to_contain_text("<script>window.ran = 1</script>")
        assert await page.locator("body :is(script, img, b)").count() == 0

    await shows_it_as_text(".side:has-text('The client got') .call strong")
    for label, place in (("Raw", ".lines"), ("Conversation", ".turn"), ("Request", ".lines")):
        await press(page, label)
        await shows_it_as_text(place)
    await page.get_by_role("link", name="Targets").click()
    await shows_it_as_text("#targets")
    assert await page.evaluate("window.ran") is None


@pytest.mark.parametrize(("turns", "length"), [(1, 10_000_000), (20_000, 500)])
async def test_of_ten_megabytes_only_a_part_is_put_on_the_page(page, gateway, turns, length):
    await ask(gateway, messages=[{"role": "user", "content": "word " * (length // 5)}] * turns)
    await open_latest(page, gateway)
    for label, place in (("Conversation", ".turn"), ("Request", ".lines")):
        await press(page, label)
        await expect(page.locator(place).first).to_contain_text("word", timeout=30_000)
        before = len(await page.locator(".panel").text_content())
        await page.get_by_role("button", name=re.compile("Show (more|earlier)")).first.click()
        assert before < len(await page.locator(".panel").text_content()) < 300_000


async def test_it_works_by_keyboard(page, gateway):
    for model in ("demo/cut", "demo/markup"):
        await ask(gateway, model)
    await page.goto(gateway.url + "/inspect")
    await expect(rows(page)).to_have_count(2)
    for key, place, text in (
        ("j", "#request h2", "demo/markup"),
        ("ArrowDown", "#request h2", "demo/cut"),
        ("2", ".turn", "Paris"),
        ("Escape", "tr:has(:focus)", "demo/cut"),
        ("Enter", "#request h2", "demo/cut"),
    ):
        await page.keyboard.press(key)
        await expect(page.locator(place)).to_contain_text(text)
    await page.keyboard.type("/markup")
    await expect(rows(page)).to_have_count(1)


async def test_the_page_asks_for_the_inspectors_key(page, start):
    gateway = await start(auth={"keys": {"app": "client-key"}}, inspector={"key": "inspector-key"})
    await ask(gateway, headers={"authorization": "Bearer client-key"})
    await page.goto(gateway.url + "/inspect")
    for key, place, text in (
        ("client-key", "[role=alert]:visible", "not the"),
        ("inspector-key", "tbody", "app"),
    ):
        await page.get_by_label("This inspector has a key").fill(key)
        await page.keyboard.press("Enter")
        await expect(page.locator(place)).to_contain_text(text)


async def test_the_feed_reconnects_after_a_restart(page, start):
    listen = f"127.0.0.1:{free_port()}"
    first = await start(process=True, listen=listen)
    await ask(first, "demo/cut")
    await page.goto(first.url + "/inspect")
    await expect(rows(page)).to_contain_text("demo/cut")
    first.process.send_signal(signal.SIGTERM)
    await first.process.wait()
    await expect(page.get_by_role("status")).to_have_text("reconnecting")
    await ask(await start(process=True, listen=listen), "demo/markup")
    await expect(rows(page)).to_have_text([re.compile("demo/markup")])
    await expect(page.get_by_role("status")).to_have_text("live")


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("width", [1280, 390])
async def test_each_view_fits_its_screen(page, gateway, provider, scheme, width):
    async def check(view, place):
        await expect(page.locator(place).first).to_be_visible()
        too_wide = "all => all.filter(each => each.scrollWidth > each.clientWidth + 1).length"
        assert await page.locator("html, #request, #targets, .scroller").evaluate_all(too_wide) == 0
        if folder := os.environ.get("SCREENSHOTS"):
            await page.screenshot(path=Path(folder) / f"{view}-{scheme}-{width}.png")

    await page.set_viewport_size({"width": width, "height": 800})
    await page.emulate_media(color_scheme=scheme)
    await page.goto(gateway.url + "/inspect")
    await check("empty", "#empty pre")
    provider.play(Raw(failure(503, "The model is loading.").steps, 503, before=0.1))
    for model in ("demo/invalid", "demo/cut", "demo/no-tools", "demo/reask", "demo", "smart"):
        await ask(gateway, model, stream=True)
    await expect(rows(page)).to_have_count(6)
    await check("list", "tbody tr")
    await rows(page).first.click()
    await check("reply", ".changes")
    for label, place in (("Conversation", ".turn"), ("Request", ".lines")):
        await press(page, label)
        await check(label.lower(), place)
    await page.get_by_role("link", name="Targets").click()
    await check("targets", ".target")


async def test_a_changed_line_is_marked_even_if_it_stands_elsewhere_too(page, gateway):
    call = {"id": "a", "type": "function", "function": {"name": "get_weather", "arguments": "{}"}}
    result = {"role": "tool", "tool_call_id": "a", "content": "Sunny."}
    await ask(
        gateway, messages=[*QUESTION, {"role": "assistant", "tool_calls": [call]}, result, result]
    )
    await open_latest(page, gateway)
    await press(page, "Request")
    await expect(side(page, "The client sent").locator(".differs").first).to_contain_text(
        '"role": "tool"'
    )
