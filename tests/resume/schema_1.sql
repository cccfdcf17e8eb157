-- A file as schema version 1 wrote it. Every later release must open it, so never edit this.
CREATE TABLE seawall_schema (version INTEGER NOT NULL);
CREATE TABLE seawall_jobs (name TEXT NOT NULL PRIMARY KEY, steps INTEGER NOT NULL, next TEXT NOT NULL, checksum INTEGER NOT NULL) STRICT;
CREATE TABLE seawall_events (id INTEGER PRIMARY KEY AUTOINCREMENT, job TEXT NOT NULL, key TEXT NOT NULL, payload TEXT NOT NULL, checksum INTEGER NOT NULL, refusal TEXT) STRICT;
CREATE INDEX seawall_outbox ON seawall_events (job, refusal);
INSERT INTO seawall_schema VALUES (1);
INSERT INTO seawall_jobs VALUES ('pages', 2, '[3]', 4198393374);
INSERT INTO seawall_events VALUES (1, 'pages', 'aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa', '1', 1299692095, '400 Bad Request');
INSERT INTO seawall_events VALUES (2, 'pages', 'bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb', '2', 2603373961, NULL);
