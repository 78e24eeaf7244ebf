BEGIN TRANSACTION;
CREATE TABLE ontoken_conversations (
            id TEXT PRIMARY KEY,
            owner TEXT,
            title TEXT NOT NULL,
            updated_at DOUBLE PRECISION NOT NULL
        );
INSERT INTO "ontoken_conversations" VALUES('conv_8a4787f127fd77d20038af5e','user:ann','Can I return it? ✅',1.79910500116922831542e+09);
INSERT INTO "ontoken_conversations" VALUES('conv_b3177410829cdc4882145c32','user:bob','Cut off by a crash.',1.79910500117129015925e+09);
CREATE TABLE ontoken_schema (version INTEGER PRIMARY KEY);
INSERT INTO "ontoken_schema" VALUES(1);
CREATE TABLE ontoken_settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "ontoken_settings" VALUES('secret','73f999ed142043f7deb0a36c0caa1cfdc2572f48726252ad596c32832276e405');
CREATE TABLE ontoken_turns (
            id TEXT PRIMARY KEY,
            conversation_id TEXT NOT NULL REFERENCES ontoken_conversations ON DELETE CASCADE,
            position INTEGER,
            request_key TEXT,
            worker TEXT,
            stop_requested INTEGER NOT NULL DEFAULT 0,
            last_event_id BIGINT NOT NULL,
            draft TEXT,
            words TEXT NOT NULL,
            record TEXT NOT NULL
        );
INSERT INTO "ontoken_turns" VALUES('turn_0bad0b90c76bc6edf75cd3c9','conv_8a4787f127fd77d20038af5e',1,'d1873a9d35fccccc67b2ccc0438637f71aea07c671cf2d7763f6816f99e3ea5a',NULL,0,12,NULL,'can i return it? ✅ returns are accepted within 30 days. [1]','{"reply":{"turn_id":"turn_0bad0b90c76bc6edf75cd3c9","conversation_id":"conv_8a4787f127fd77d20038af5e","status":"completed","text":"Returns are accepted within 30 days. [1]","finish_reason":"stop","citations":[{"number":1,"source":"returns.md","quote":"Returns are accepted within 30 days.","status":"supported","location":"Returns","start":37,"end":40}],"follow_ups":[],"pending":[],"tokens_in":67,"tokens_out":7,"cost_usd":null,"model":"stub","message":"Can I return it? ✅","reasoning":"","kind":null,"data":null,"tool_calls":[],"steps":[{"node":"retrieve","label":"Searching the documents","elapsed_ms":0.1,"call_id":null},{"node":"generate","label":"Writing the answer","elapsed_ms":0.2,"call_id":null},{"node":"verify","label":"Checking the citations","elapsed_ms":1.8,"call_id":null}],"first_token_ms":3.0,"latency_ms":5.3,"error":null,"metadata":{},"last_event_id":12},"owner":"user:ann","user":"ann","passages":[{"number":1,"source":"returns.md","text":"Returns are accepted within 30 days.","location":"Returns"}]}');
INSERT INTO "ontoken_turns" VALUES('turn_e42fcc15dd38985d1a8f30b7','conv_8a4787f127fd77d20038af5e',2,NULL,NULL,0,12,NULL,'refund it. one moment.','{"reply":{"turn_id":"turn_e42fcc15dd38985d1a8f30b7","conversation_id":"conv_8a4787f127fd77d20038af5e","status":"paused","text":"One moment.","finish_reason":"tool_calls","citations":[],"follow_ups":[],"pending":[],"tokens_in":75,"tokens_out":4,"cost_usd":null,"model":"stub","message":"Refund it.","reasoning":"","kind":null,"data":null,"tool_calls":[],"steps":[{"node":"retrieve","label":"Searching the documents","elapsed_ms":0.1,"call_id":null},{"node":"generate","label":"Writing the answer","elapsed_ms":0.1,"call_id":null},{"node":"tools","label":"Look up","elapsed_ms":0.3,"call_id":"call_5af0d2051c3c9d4b9fd0fa0d"}],"first_token_ms":1.0,"latency_ms":2.0,"error":null,"metadata":{},"last_event_id":12},"owner":"user:ann","user":"ann","passages":[{"number":1,"source":"returns.md","text":"Returns are accepted within 30 days.","location":"Returns"}],"rounds":[{"text_end":11,"uses":[{"call":{"id":"call_5af0d2051c3c9d4b9fd0fa0d","name":"look_up","arguments":{"order":"A1"},"label":"Look up","status":"done"},"result":"Order A1 cost 12.50.","number":2},{"call":{"id":"call_f850fe86e99437b1bdeb17a1","name":"refund","arguments":{"order":"A1","amount":12.5},"label":"Refund","status":"pending"}}],"fit":[1,83344]}]}');
INSERT INTO "ontoken_turns" VALUES('turn_513f020032529de32b1bd2ac','conv_b3177410829cdc4882145c32',1,NULL,'498fe2435ee06ffd',0,0,NULL,'cut off by a crash.','{"reply":{"turn_id":"turn_513f020032529de32b1bd2ac","conversation_id":"conv_b3177410829cdc4882145c32","status":"running","text":"","finish_reason":null,"citations":[],"follow_ups":[],"pending":[],"tokens_in":null,"tokens_out":null,"cost_usd":null,"model":"","message":"Cut off by a crash.","reasoning":"","kind":null,"data":null,"tool_calls":[],"steps":[],"first_token_ms":null,"latency_ms":0.0,"error":null,"metadata":{},"last_event_id":0},"owner":"user:bob","user":"bob"}');
CREATE TABLE ontoken_workers (
            id TEXT PRIMARY KEY,
            since DOUBLE PRECISION NOT NULL,
            seen DOUBLE PRECISION NOT NULL
        );
CREATE INDEX ontoken_conversations_by_owner
            ON ontoken_conversations (owner, updated_at) WHERE owner IS NOT NULL;
CREATE UNIQUE INDEX ontoken_turns_in_order ON ontoken_turns (conversation_id, position);
CREATE UNIQUE INDEX ontoken_turns_by_request
            ON ontoken_turns (request_key) WHERE request_key IS NOT NULL;
CREATE INDEX ontoken_turns_by_worker ON ontoken_turns (worker) WHERE worker IS NOT NULL;
COMMIT;
