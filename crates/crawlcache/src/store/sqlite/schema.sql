-- An id that stands for a digest is its first 64 bits. The rest is checked on reading.

CREATE TABLE entries (
    id INTEGER PRIMARY KEY,
    layer INTEGER NOT NULL,
    site INTEGER NOT NULL,
    body INTEGER NOT NULL,
    size INTEGER NOT NULL,
    used INTEGER NOT NULL,
    url TEXT NOT NULL,
    record BLOB NOT NULL
) STRICT;
CREATE INDEX entries_by_url ON entries (layer, url);

CREATE TABLE history (
    id INTEGER PRIMARY KEY,
    entry INTEGER NOT NULL,
    body INTEGER NOT NULL,
    record BLOB NOT NULL
) STRICT;
CREATE INDEX history_by_entry ON history (entry);

CREATE TABLE bodies (
    id INTEGER PRIMARY KEY,
    tail INTEGER NOT NULL,
    refs INTEGER NOT NULL,
    family INTEGER,
    public INTEGER NOT NULL,
    dictionary INTEGER,
    size INTEGER NOT NULL,
    start INTEGER NOT NULL,
    span INTEGER NOT NULL,
    checksum INTEGER NOT NULL
) STRICT;
CREATE INDEX bodies_by_family ON bodies (family, dictionary, public) WHERE family IS NOT NULL;

CREATE TABLE pieces (id INTEGER PRIMARY KEY, data BLOB NOT NULL) STRICT;

-- The id is that of the body that holds the dictionary.
CREATE TABLE dictionaries (id INTEGER PRIMARY KEY, family INTEGER NOT NULL, generation INTEGER NOT NULL) STRICT;
CREATE INDEX dictionaries_by_family ON dictionaries (family, generation);

CREATE TABLE sites (
    id INTEGER PRIMARY KEY,
    layer INTEGER NOT NULL,
    name TEXT NOT NULL,
    entries INTEGER NOT NULL,
    size INTEGER NOT NULL
) STRICT;

CREATE TABLE counters (id INTEGER PRIMARY KEY, name TEXT NOT NULL, count INTEGER NOT NULL) STRICT;
