"""Both hashes of every image in a WARC: image_hashes.py INPUT"""

import io
import json
import sys
from pathlib import Path

import imagehash
from PIL import Image
from warcio.archiveiterator import ArchiveIterator

rows = []
with open(sys.argv[1], "rb") as file:
    for record in ArchiveIterator(file):
        if record.rec_type == "response" and record.http_headers.get_header("Content-Type", "").startswith(
            "image/"
        ):
            image = Image.open(io.BytesIO(record.content_stream().read()))
            rows.append(
                (
                    record.rec_headers["WARC-Target-URI"],
                    str(imagehash.average_hash(image)),
                    str(imagehash.phash(image)),
                )
            )
Path("summary.json").write_text(json.dumps({"images": len(rows)}))
