"""The CPU time of composing a mail, with its text as it is sent and with all of it in base64."""

import time
import timeit
from unittest.mock import patch

from channels.contract import Email, Mailbox
from channels.email import mime
from channels.email.transfer import as_base64, encode_text
from gateway.templating import SAMPLES, preview_files, read_folder

SENDER = Mailbox("shop@example.com")


def _microseconds(email):
    runs = timeit.repeat(lambda: mime.compose(email, SENDER).as_bytes(), timer=time.thread_time, number=3, repeat=300)
    return min(runs) / 3 * 1e6


def main():
    mail = preview_files(read_folder(SAMPLES), "order.shipped").views["email"]
    text, plain = (each.encode("ascii", "ignore").decode().replace("\n.", "\n .") for each in (mail.text, mail.html))
    pages = {
        "ASCII": plain,
        "ASCII on one line": plain.replace("\n", " "),
        "Some accents": mail.html.replace("order", "Größe"),
        "Cyrillic": mail.html.replace("order", "Ваш заказ в пути. " * 5),
    }
    for size in (6_000, 100_000):
        for name, page in pages.items():
            html = (page * 50).encode()[: size - len(text)].decode(errors="ignore")
            email = Email("n-0", "n", SENDER.address, SENDER, mail.subject, text, html, time.time())
            with patch.object(mime, "encode_text", lambda text, ends_mail: ("base64", as_base64(text))):
                before = _microseconds(email)
            now, encoding = _microseconds(email), encode_text(html.encode())[0]
            print(f"{size // 1000:>3} KB  {name:<18} {encoding:<17} {now:4.0f} µs, base64 {before:.0f}")


if __name__ == "__main__":
    main()
