-- An id that stands for a digest is its first 64 bits; the frame has all of it.
-- `place` and `span` say where a frame is. An entry whose record holds its body has no `body`.

CREATE TABLE entries (
    id INTEGER PRIMARY KEY,
    place INTEGER NOT NULL,
    span INTEGER NOT NULL,
    body INTEGER,
    used INTEGER NOT NULL
) STRICT;

CREATE TABLE urls (layer INTEGER, url TEXT, id INTEGER, PRIMARY KEY (layer, url, id)) STRICT, WITHOUT ROWID;

CREATE TABLE history (
    id INTEGER,
    stamp INTEGER,
    place INTEGER NOT NULL,
    span INTEGER NOT NULL,
    body INTEGER,
    PRIMARY KEY (id, stamp)
) STRICT, WITHOUT ROWID;

-- Dictionaries too. `users` counts entries; `holders` counts versions, families, and frames with this base.
CREATE TABLE bodies (
    id INTEGER PRIMARY KEY,
    place INTEGER NOT NULL,
    span INTEGER NOT NULL,
    users INTEGER NOT NULL,
    holders INTEGER NOT NULL
) STRICT;

CREATE TABLE families (
    id INTEGER PRIMARY KEY,
    dictionary INTEGER,
    members INTEGER NOT NULL,
    added INTEGER NOT NULL,
    due INTEGER NOT NULL
) STRICT;

CREATE TABLE packs (
    id INTEGER PRIMARY KEY,
    salt INTEGER NOT NULL,
    size INTEGER NOT NULL,
    live INTEGER NOT NULL,
    stamp INTEGER NOT NULL
) STRICT;

CREATE TABLE parities (id INTEGER PRIMARY KEY, block BLOB NOT NULL) STRICT;

CREATE TABLE sites (
    id INTEGER PRIMARY KEY,
    layer INTEGER NOT NULL,
    name TEXT NOT NULL,
    entries INTEGER NOT NULL,
    size INTEGER NOT NULL
) STRICT;

CREATE TABLE counters (id INTEGER PRIMARY KEY, name TEXT NOT NULL, count INTEGER NOT NULL) STRICT;
