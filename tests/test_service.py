import asyncio
import http.client
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from samples import make_questions, words_of

import fewlabel
from fewlabel.web.batching import Batcher
from fewlabel.web.service_messages import MAX_BYTES, MAX_ITEMS

TEXT = "😀 gặp ông Dũng\r\nđi ở Huế"
TOKEN = "a-secret-of-some-length"
CONFIG = """<View><Text name="title" value="$title"/><Text name="body" value="$page.text"/>
<Labels name="tone" toName="title"><Label value="Kind"/></Labels>
<Labels name="ner" toName="body"><Label value="per"/>
<Label value="Nơi" predicted_values="GPE,LOC"/></Labels></View>"""


@pytest.fixture
def serve(start, tmp_path, model):
    def serve_model(served=model, **options):
        served.save(tmp_path / "m")
        return start("serve", "m", **options)

    return serve_model


def post(server, path, status=200, **body):
    response = server.client.post(path, json=body)
    assert response.status_code == status, response.text
    return response.json()


def expected(model, text, **options):
    found = model.extract(text, **options)
    return {
        "spans": [
            {"start": a, "end": b, "label": label, "text": words, "score": round(score, 4)}
            for a, b, label, words, score, _ in found
        ]
    }


def test_it_gives_what_the_library_gives(serve, model, sentences):
    server, texts = serve(), [" ".join(words) for words in words_of(sentences)]
    assert [span["text"] for span in post(server, "/extract", text=TEXT)["spans"]] == [
        "Dũng",
        "Huế",
    ]
    with ThreadPoolExecutor(8) as pool:
        singly = list(pool.map(lambda text: post(server, "/extract", text=text), texts))
    assert (
        singly
        == post(server, "/extract", texts=texts)["results"]
        == [expected(model, text) for text in texts]
    )
    assert post(server, "/extract", texts=[]) == {"results": []} and post(
        server, "/extract", text=""
    ) == {"spans": []}

    fixed = [{"start": 10, "end": 14, "label": "LOC"}]
    wanted = expected(model, TEXT, fixed=[(10, 14, "LOC")], once=["LOC"])
    assert [span["text"] for span in wanted["spans"] if span["label"] == "LOC"] == ["Dũng"]
    assert post(server, "/extract", text=TEXT, fixed=fixed, once=["LOC"]) == wanted
    assert (
        post(server, "/extract", texts=["xe", {"text": TEXT, "fixed": fixed}], once=["LOC"])[
            "results"
        ][1]
        == wanted
    )

    words = words_of(sentences)
    assert [
        each["labels"] for each in post(server, "/tag", sequences=words)["results"]
    ] == model.tag(words)
    assert post(server, "/tag", tokens=["ông", "An"]) == {"labels": ["O", "B-PER"]}
    assert post(server, "/tag", tokens=["ông", "An"], fixed=[None, "B-LOC"]) == {
        "labels": ["O", "B-LOC"]
    }


def test_bad_requests_are_told_why_and_never_logged(serve):
    server, secret = serve(), "bí mật"
    for path, body, message in (
        ("/extract", {}, "either text or texts"),
        ("/extract", {"text": secret, "texts": []}, "either"),
        ("/extract", {"txt": secret}, "unknown field `txt`"),
        ("/extract", {"texts": [1]}, "$.texts[0]"),
        (
            "/extract",
            {"text": secret, "fixed": [{"start": 0, "end": 99, "label": "PER"}]},
            "within the 6",
        ),
        (
            "/extract",
            {"text": secret, "fixed": [{"start": 0, "end": 2, "label": "CAR"}]},
            "use one of",
        ),
        ("/extract", {"text": secret, "once": ["CAR"]}, "use one of"),
        ("/tag", {"tokens": [secret], "fixed": ["O", "O"]}, "one for each"),
        ("/tag", {"tokens": [secret], "fixed": [["O"]]}, "shape"),
        ("/tag", {"tokens": [{"w": secret}]}, "found a dict"),
        ("/classify", {"text": secret}, "use /extract"),
    ):
        assert message in post(server, path, 422, **body)["detail"]
    for content in (
        b"{",
        b"\xff",
        b'{"text": "\\ud800"}',
        b'{"tasks": [{"data": {"a": ' + b"[" * 10**5,
    ):
        assert {
            server.client.post(path, content=content).status_code
            for path in ("/extract", "/predict")
        } == {422}
    assert "10,000" in post(server, "/extract", 413, texts=[""] * (MAX_ITEMS + 1))["detail"]
    streamed = server.client.post("/extract", content=iter([b" " * (MAX_BYTES + 1)]))
    assert streamed.status_code == 413 and "20,000,000 bytes" in streamed.json()["detail"]
    wrong_method, nowhere = map(server.client.get, ("/extract", "/nowhere"))
    assert (wrong_method.status_code, wrong_method.headers["allow"]) == (405, "POST")
    assert (nowhere.status_code, nowhere.json()) == (404, {"detail": "Not Found"})

    early = http.client.HTTPConnection(server.root.split("/")[2], timeout=10)
    early.request("POST", "/extract", headers={"Content-Length": str(10**12)})
    assert early.getresponse().status == 413  # Before any of the body is sent.
    assert (
        post(server, "/extract", text=secret)
        and "mật" not in server.log()
        and "warning" not in server.log()
    )


def test_an_error_in_a_batch_reaches_only_its_own_caller():
    async def together():
        batches = []
        batcher = Batcher(lambda items: batches.append(items) or [1 / item for item in items])
        return await asyncio.gather(*map(batcher, (1, 0, 2)), return_exceptions=True), batches[0]

    (one, error, half), first = asyncio.run(together())
    assert (one, type(error), half, first) == (1, ZeroDivisionError, 0.5, [1, 0, 2])


def test_tokens_and_hosts(serve, run):
    server = serve(env={"FEWLABEL_TOKEN": TOKEN})
    assert (
        server.root.startswith("http://127.0.0.1:") and TOKEN not in server.address + server.log()
    )

    def status(**options):
        return server.client.post("/extract", json={"text": ""}, **options).status_code

    bearer = {"Authorization": f"Bearer {TOKEN}"}
    assert [
        status(),
        status(auth=("x", "y")),
        status(headers=bearer),
        status(auth=("any", TOKEN)),
    ] == [401, 401, 200, 200]
    assert (
        status(headers=bearer | {"Host": "example.com"})
        == status(headers=bearer | {"Origin": "https://example.com"})
        == 403
    )
    assert [server.client.get(path).status_code for path in ("/health", "/docs", "/model")] == [
        200,
        200,
        401,
    ]
    assert "FEWLABEL_TOKEN" in run("serve", "m", "--host", "0.0.0.0", ok=False).stderr
    assert "--port" in run("serve", "m", "--port", server.root.split(":")[2][:-1], ok=False).stderr


def test_every_documented_example_works(serve):
    server = serve()
    response = server.client.get("/openapi.json")
    document = response.json()
    assert set(re.findall(r'schemas/(\w+)"', response.text)) == set(
        document["components"]["schemas"]
    )
    assert set(document["paths"]) == {"/extract", "/tag", "/health", "/model", "/setup", "/predict"}
    for path, methods in document["paths"].items():
        if "post" in methods:
            post(
                server,
                path,
                **methods["post"]["requestBody"]["content"]["application/json"]["example"],
            )
        else:
            assert server.client.get(path).status_code == 200


def test_label_studio(serve):
    server = serve()
    assert server.client.get("/health").json()["status"] == "UP"
    version = post(
        server, "/setup", project="1.2", schema=CONFIG, access_token="x", extra_params=None
    )["model_version"]
    tasks = [
        {"id": 1, "data": {"title": "ông An", "page": {"text": TEXT}}},
        {"data": {"$undefined$": "xe"}},
    ]
    first, second = post(
        server, "/predict", tasks=tasks, label_config=CONFIG, params={"context": None}
    )["results"]
    assert [
        (each["from_name"], each["to_name"], each["type"], each["value"])
        for each in first["result"]
    ] == [
        ("ner", "body", "labels", {"start": 10, "end": 14, "text": "Dũng", "labels": ["per"]}),
        ("ner", "body", "labels", {"start": 21, "end": 24, "text": "Huế", "labels": ["Nơi"]}),
    ]
    assert (first["model_version"], second["result"]) == (version, [])
    for config in (
        "<View>",
        "<View/>",
        CONFIG.replace('name="body"', 'name="body" valueType="url"'),
        f"<!DOCTYPE x>{CONFIG}",
    ):
        post(server, "/setup", 422, schema=config)
    post(server, "/predict", 422, tasks=[{"data": {"page": 3}}], label_config=CONFIG)
    post(server, "/webhook", action="ANNOTATION_CREATED")


def test_a_classifier(serve):
    classifier = fewlabel.train_classifier(make_questions(60, seed=0))
    server, texts = serve(classifier), [text for text, _ in make_questions(20, seed=1)]
    wanted = [each._asdict() for each in classifier.classify(texts)]
    assert (
        post(server, "/classify", texts=texts)["results"] == wanted
        and post(server, "/classify", text=texts[0]) == wanted[0]
    )
    config = """<View><Text name="t" value="$text"/>
    <Choices name="c" toName="t"><Choice value="Place" alias="loc"/></Choices></View>"""
    (found,) = post(
        server, "/predict", tasks=[{"data": {"text": "西湖在哪里"}}], label_config=config
    )["results"]
    assert [(each["type"], each["value"]) for each in found["result"]] == [
        ("choices", {"choices": ["loc"]})
    ]
    assert "use /classify" in post(server, "/extract", 422, text="a")["detail"]


def test_integer_classes_are_served_as_strings(serve):
    numbers = {name: k for k, name in enumerate(sorted({c for _, c in make_questions(60, seed=0)}))}
    rows = [(text, numbers[name]) for text, name in make_questions(60, seed=0)]
    classifier = fewlabel.train_classifier(rows)
    server, texts = serve(classifier), [text for text, _ in make_questions(20, seed=1)]
    predicted = list(classifier.predict(texts))
    assert set(predicted) == set(numbers.values())  # Class 0 among them, which is falsy.

    names, wanted = [str(k) for k in numbers.values()], [str(k) for k in predicted]
    assert server.client.get("/model").json()["types"] == names
    assert [each["label"] for each in post(server, "/classify", texts=texts)["results"]] == wanted
    assert post(server, "/classify", text=texts[0])["label"] == wanted[0]

    choices = "".join(f'<Choice value="{name}"/>' for name in names)
    config = f"""<View><Text name="t" value="$text"/>
    <Choices name="c" toName="t">{choices}</Choices></View>"""
    post(server, "/setup", schema=config)
    tasks = [{"data": {"text": text}} for text in texts]
    for given in (config, None):
        results = post(server, "/predict", tasks=tasks, label_config=given)["results"]
        assert [each["result"][0]["value"]["choices"] for each in results] == [[k] for k in wanted]
