"""The fields and parts of a Gemini request: what is read, and what another wire can go without."""

from gateway.wires.shared.shapes import Shape

BODY = Shape(
    "",
    "model contents systemInstruction tools toolConfig generationConfig labels serviceTier",
    settings="safetySettings store modelArmorConfig cacheControl",
)
CONTENT = Shape("content", "role parts")

# What provider-run tools leave in a history. Other wires get it as text.
TRACES = frozenset({"executableCode", "codeExecutionResult", "toolCall", "toolResponse"})
SEARCHES = ("googleSearch", "googleSearchRetrieval", "enterpriseWebSearch")
# Those that point to state, such as `fileSearch`, are not listed, so other wires refuse them.
PROVIDER_RUN = frozenset(
    (*SEARCHES, "parallelAiSearch", "exaAiSearch", "googleMaps", "urlContext", "codeExecution")
)

# A part holds one of these. The first that it has is read, and any other is essential.
PARTS = {
    kind: Shape(
        "part",
        f"{kind} thought thoughtSignature",
        settings="""mediaResolution mediaProcessing audioMetadata imageMetadata
        documentMetadata spreadsheetMetadata speechMetadata""",
        annotations="partMetadata",
    )
    for kind in (
        "functionCall",
        "functionResponse",
        "inlineData",
        "fileData",
        *sorted(TRACES),
        "text",
    )
}
CALL = Shape("functionCall", "id name args")
RESULT = Shape("functionResponse", "id name response parts", settings="scheduling")
INLINE = Shape("inlineData", "mimeType data displayName")
FILE = Shape("fileData", "mimeType fileUri displayName")
FUNCTION = Shape(
    "tool",
    "name description parameters parametersJsonSchema",
    settings="response responseJsonSchema behavior",
)
