"""Offer Keystone over TLS, with the key and certificate in the working folder."""

import asyncio
import ssl


async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Pass on one direction of a connection."""
    while data := await reader.read(65536):
        writer.write(data)
    writer.close()


async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Join a client to Keystone."""
    answers, requests = await asyncio.open_connection("127.0.0.1", 5000)
    await asyncio.gather(copy(reader, requests), copy(answers, writer))


async def main() -> None:
    """Serve until killed."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("keystone.pem", "keystone.key")
    server = await asyncio.start_server(relay, "127.0.0.1", 5443, ssl=context)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
