PRAGMA journal_mode = WAL;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE messages (
    id INTEGER PRIMARY KEY, slot TEXT NOT NULL, session INTEGER NOT NULL, turn INTEGER NOT NULL,
    sender TEXT NOT NULL, recipient TEXT NOT NULL, content TEXT NOT NULL, timestamp TEXT NOT NULL,
    attachment TEXT, characters INTEGER NOT NULL, automatic INTEGER NOT NULL,
    read_at TEXT, archived INTEGER NOT NULL DEFAULT 0
);
INSERT INTO "messages" VALUES(1,'default',1,1,'claude','codex','archived','2027-01-02T17:07:22.007+00:00',NULL,8,0,NULL,1);
INSERT INTO "messages" VALUES(2,'default',2,1,'codex','claude','read','2027-01-02T17:07:22.008+00:00',NULL,4,0,'2027-01-02T17:07:22.008+00:00',0);
INSERT INTO "messages" VALUES(3,'default',2,2,'claude','codex','unread 語','2027-01-02T17:07:22.008+00:00',NULL,8,0,NULL,0);
CREATE TABLE options (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE peers (
    bell TEXT PRIMARY KEY, slot TEXT NOT NULL, side TEXT NOT NULL, pid INTEGER NOT NULL,
    wake TEXT NOT NULL, wake_error TEXT, samples INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE sides (
    slot TEXT NOT NULL, side TEXT NOT NULL, mode_seen INTEGER NOT NULL DEFAULT 0,
    automatic_turns INTEGER NOT NULL DEFAULT 0, last_reply_at TEXT, last_error TEXT, PRIMARY KEY (slot, side)
);
INSERT INTO "sides" VALUES('default','claude',1,0,NULL,NULL);
CREATE TABLE slots (
    slot TEXT PRIMARY KEY, session INTEGER NOT NULL DEFAULT 1, turn INTEGER NOT NULL DEFAULT 0,
    mode TEXT NOT NULL DEFAULT 'freeform', meta TEXT NOT NULL DEFAULT 'null',
    mode_version INTEGER NOT NULL DEFAULT 0
);
INSERT INTO "slots" VALUES('default',2,2,'design','{"topic": "x"}',1);
CREATE INDEX unread ON messages (recipient, slot, id) WHERE read_at IS NULL AND archived = 0;
CREATE INDEX history ON messages (slot, session, id);
COMMIT;
