BEGIN TRANSACTION;
CREATE TABLE ontoken_conversations (
            id TEXT PRIMARY KEY,
            owner TEXT,
            title TEXT NOT NULL,
            updated_at DOUBLE PRECISION NOT NULL
        );
INSERT INTO "ontoken_conversations" VALUES('conv_b0919d0b9dce48419f322861','user:ann','Can I return it? ✅',1.79910338420238137243e+09);
INSERT INTO "ontoken_conversations" VALUES('conv_d2bd30c77eab5f8084a2d5c8','user:bob','Cut off by a crash.',1.79910338420454931265e+09);
CREATE TABLE ontoken_schema (version INTEGER PRIMARY KEY);
INSERT INTO "ontoken_schema" VALUES(1);
CREATE TABLE ontoken_settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "ontoken_settings" VALUES('secret','731f13aaefcf8671eabe03a3b7078ef6b9f9927bea7aeb5d07bdfd0d530ee78a');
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
INSERT INTO "ontoken_turns" VALUES('turn_aa20fd496514410bac1dd8cf','conv_b0919d0b9dce48419f322861',1,'d1873a9d35fccccc67b2ccc0438637f71aea07c671cf2d7763f6816f99e3ea5a',NULL,0,12,NULL,'can i return it? ✅ returns are accepted within 30 days. [1]','{"reply":{"turn_id":"turn_aa20fd496514410bac1dd8cf","conversation_id":"conv_b0919d0b9dce48419f322861","status":"completed","text":"Returns are accepted within 30 days. [1]","finish_reason":"stop","citations":[{"number":1,"source":"returns.md","quote":"Returns are accepted within 30 days.","status":"supported","location":"Returns","start":37,"end":40}],"follow_ups":[],"pending":[],"tokens_in":67,"tokens_out":7,"cost_usd":null,"model":"stub","message":"Can I return it? ✅","reasoning":"","kind":null,"data":null,"tool_calls":[],"steps":[{"node":"retrieve","label":"Searching the documents","elapsed_ms":0.1,"call_id":null},{"node":"generate","label":"Writing the answer","elapsed_ms":0.2,"call_id":null},{"node":"verify","label":"Checking the citations","elapsed_ms":1.9,"call_id":null}],"first_token_ms":3.3,"latency_ms":5.6,"error":null,"metadata":{},"last_event_id":12},"owner":"user:ann","user":"ann","passages":[{"number":1,"source":"returns.md","text":"Returns are accepted within 30 days.","location":"Returns"}]}');
INSERT INTO "ontoken_turns" VALUES('turn_d629eeac9e5dff405d11ca16','conv_b0919d0b9dce48419f322861',2,NULL,NULL,0,12,NULL,'refund it. one moment.','{"reply":{"turn_id":"turn_d629eeac9e5dff405d11ca16","conversation_id":"conv_b0919d0b9dce48419f322861","status":"paused","text":"One moment.","finish_reason":"tool_calls","citations":[],"follow_ups":[],"pending":[],"tokens_in":75,"tokens_out":4,"cost_usd":null,"model":"stub","message":"Refund it.","reasoning":"","kind":null,"data":null,"tool_calls":[],"steps":[{"node":"retrieve","label":"Searching the documents","elapsed_ms":0.1,"call_id":null},{"node":"generate","label":"Writing the answer","elapsed_ms":0.1,"call_id":null},{"node":"tools","label":"Look up","elapsed_ms":0.3,"call_id":"call_da81b17a6a0d16e738d8539e"}],"first_token_ms":1.2,"latency_ms":2.1,"error":null,"metadata":{},"last_event_id":12},"owner":"user:ann","user":"ann","passages":[{"number":1,"source":"returns.md","text":"Returns are accepted within 30 days.","location":"Returns"}],"rounds":[{"text_end":11,"uses":[{"call":{"id":"call_da81b17a6a0d16e738d8539e","name":"look_up","arguments":{"order":"A1"},"label":"Look up","status":"done"},"result":"Order A1 cost 12.50.","number":2},{"call":{"id":"call_7f0c4b450c1d16d656b2adb0","name":"refund","arguments":{"order":"A1","amount":12.5},"label":"Refund","status":"pending"}}],"fit":[1,83344]}]}');
INSERT INTO "ontoken_turns" VALUES('turn_bc3b2705bd0976c0c0af4693','conv_d2bd30c77eab5f8084a2d5c8',1,NULL,'a62f84a0c48c939c',0,0,NULL,'cut off by a crash.','{"reply":{"turn_id":"turn_bc3b2705bd0976c0c0af4693","conversation_id":"conv_d2bd30c77eab5f8084a2d5c8","status":"running","text":"","finish_reason":null,"citations":[],"follow_ups":[],"pending":[],"tokens_in":null,"tokens_out":null,"cost_usd":null,"model":"","message":"Cut off by a crash.","reasoning":"","kind":null,"data":null,"tool_calls":[],"steps":[],"first_token_ms":null,"latency_ms":0.0,"error":null,"metadata":{},"last_event_id":0},"owner":"user:bob","user":"bob"}');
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
