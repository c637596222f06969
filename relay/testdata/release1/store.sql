-- A store as the first release wrote it, at schema version 3, with all that expires moved to 2100.
-- Never edit it. Its keys and secrets were made for this file.

INSERT INTO settings (name, value) VALUES
('endpoint', unhex('7b2275726c223a2268747470733a2f2f72656c61792e6578616d706c65227d')),
('session-seal', unhex('4446354432425742534356414f32374f45415741575a4d4f5537')),
('tls.key', unhex('30770201010420ee19aceaa61a66ffe4639f701beebe065f97809c85c94498ce337e96e735150ca00a06082a8648ce3d030107a14403420004011db03bc6365398bb6881886477d6093159abce71965a0fd0ef3f1352319416bc1016a8e710d578a115dc5a68a2c124d37ca3812f54faa80cf9e8fc31fcf225')),
('tls.certificate.relay.example', unhex('3082017330820119a00302010202146bcd2ce360797c1f67409f899058497d0640ffef300a06082a8648ce3d0403023018311630140603550403130d46617268616e642072656c6179301e170d3236313232393032343331385a170d3436313233303032343331385a3018311630140603550403130d46617268616e642072656c61793059301306072a8648ce3d020106082a8648ce3d03010703420004011db03bc6365398bb6881886477d6093159abce71965a0fd0ef3f1352319416bc1016a8e710d578a115dc5a68a2c124d37ca3812f54faa80cf9e8fc31fcf225a341303f300e0603551d0f0101ff04040302078030130603551d25040c300a06082b0601050507030130180603551d110411300f820d72656c61792e6578616d706c65300a06082a8648ce3d04030203480030450220478c2f6ab6e8afddfeb2758921f9eab212c2ca771f8c5d33069a0b34102723bf022100ac0f6ec62ab9ba8973668cb9f3bb3aa66f10317f2a1ee1f81002431278003d6f')),
('vapid', unhex('7473556f464d357372466f5a6868574134666b765042524c6465717a336856324549582d4a746332327434204247736562364d4837616f674f6179654f5737454e5277412d7544773263496d37457665574e7961344c69357a756876564a705f357a73734c454c376359727670316d7661443854726e77445842747a596b3451674b73'));

INSERT INTO users (name, role, subject, created_at, removed_at) VALUES
('admin', 'admin', '', 1798598598548, 0),
('ci', 'proposer', '', 1798598598557, 0),
('viewer', 'viewer', '', 1798598598571, 0),
('removed', 'operator', '', 1798598598586, 1798598598635),
('sso@example.org', 'operator', 'https://id.example 1234', 1798598598637, 0);

INSERT INTO machines (name, owner, public_key, enrolled_at) VALUES
('laptop', 'admin', unhex('752a2a2c6f19ce16a23f71f227987bb9ba03465fec6793d9bf4fe934fbf6705c'), 1798598598652);

INSERT INTO credentials (id, hash, kind, user_name, issuer, role, machines, machine, session, mode, label, created_at, expires_at, not_after, used_at, revoked_at) VALUES
('3f5cttwbi4dycg2y', unhex('814bd0c64e54f1ef3b28e060b4259e3bee43c758352a1be25f1ad69af3509f49'), 'login', 'admin', 'admin', '', 'null', '', '', '', 'first start', 1798598598549, 0, 0, 1798598598770, 0),
('mbqdzteoszi7k24g', unhex('e8387dd87f0bc9b1da317d265dece87c44c8de2a402c20a140c94200b0206196'), 'login', 'ci', 'admin', '', 'null', '', '', '', '', 1798598598562, 0, 0, 1798598598770, 0),
('jfosn3ko4obxwuqj', unhex('d4a96e541930c869c2d9dfec34d40e3817eccefc14de5a47788fad2a9442809d'), 'login', 'viewer', 'admin', '', 'null', '', '', '', '', 1798598598577, 0, 0, 0, 0),
('4ykxdgwg4a6v5q3a', unhex('7352d2b3e8a3cb716b3ec530e39113b253ad645057e8d077ce4a9851e1ede570'), 'login', 'removed', 'admin', '', 'null', '', '', '', '', 1798598598597, 0, 0, 0, 1798598598635),
('uspbsu7tijmjwrn5', unhex('971438b6134390235912d2c59ef0d7786578c530ebcb087fbe8b3a321fa7189b'), 'login', 'admin', 'admin', 'operator', '["laptop"]', '', '', '', 'it''s «narrow»', 1798598598607, 4102444800000, 4102444800000, 1798598598770, 0),
('xo6mynjts7oofilh', unhex('06228b4a879f4a1dca1c4435db47ddfad969b7e60709dac577b1d2c29a8e2bc9'), 'enroll', 'admin', 'admin', '', 'null', 'builder', '', '', '', 1798598598609, 4102444800000, 4102444800000, 0, 0),
('6gyya37mkfl76s74', unhex('4109658e58f93980deb5532713ece6846c97358c80962fd14fa682cd7d0a7793'), 'enroll', 'admin', 'admin', '', 'null', 'laptop', '', '', '', 1798598598639, 4102444800000, 4102444800000, 1798598598649, 0),
('jhqrgpg5cy7ooioi', unhex('7cf556b18da2c2aa3a3dfbcffd9397c7b6c7a57efd118ce25d6fbca1cf0e2a02'), 'machine', 'admin', 'admin', '', 'null', 'laptop', '', '', '', 1798598598649, 0, 0, 0, 1798598598652),
('jxj47q7p77duf2bj', unhex('290e4904d1debe16c293709c8c0150af91ac02b1550a28514f1a4231f48307fd'), 'enroll', 'admin', 'admin', '', 'null', 'laptop', '', '', '', 1798598598651, 4102444800000, 4102444800000, 1798598598652, 0),
('zpxybvsfsydo4gft', unhex('119a6ea061454f59d2ab17154f83ec84dab834be41e597df492e90d51eba488c'), 'machine', 'admin', 'admin', '', 'null', 'laptop', '', '', '', 1798598598652, 0, 0, 0, 0),
('y5g4ts72wt2hcmfa', unhex('a7cefc587468a1e4e7d8d50dfcbc5d022c36f827c3cb4d54725cd8c863bf96bb'), 'link', 'admin', 'admin', '', 'null', '', '', '', '', 1798598598653, 4102444800000, 0, 1798598598655, 0),
('lyh2gmma3zarspua', unhex('26dca663e35f18333dbeceb5151c5f9a9036f3858343ad54480890a7739a7043'), 'device', 'admin', 'admin', '', 'null', '', '', '', 'Chrome on Android', 1798598598656, 4102444800000, 0, 1798598598770, 0),
('ep2i6tpuxo5kvdgs', unhex('06becce5c8240c060d783e54d26be8695aef69630a741a435daf558868b5dd4c'), 'share', 'admin', 'admin', '', 'null', 'laptop', 'shell001', 'view', '', 1798598598720, 4102444800000, 0, 0, 0),
('goaggtahjlxey3kz', unhex('086606dc21b553dae0d1f2b594f98575addf5f69e85008b9060108a79d99dff2'), 'share', 'admin', 'admin', '', 'null', 'laptop', 'agent001', 'approve', 'viewer', 1798598598729, 4102444800000, 0, 0, 0);

INSERT INTO share_members (user_name, share) VALUES
('viewer', 'goaggtahjlxey3kz');

INSERT INTO passkeys (id, user_name, name, credential, created_at, used_at) VALUES
('passkey1', 'admin', 'phone', '{"id":"YSBwYXNza2V5J3MgaWQ=","publicKey":"pAEBAycgBiFYILak+d+pUOzFvm8vTDfTtk7sFGYVUtyem2c2HNI+FHKU","attestationType":"none","flags":{"userPresent":true,"userVerified":true,"backupEligible":true,"backupState":false},"authenticator":{"AAGUID":"AAAAAAAAAAAAAAAAAAAAAA==","signCount":7},"attestation":{}}', 1798598598547, 1798598598697);

INSERT INTO ceremonies (id, state, expires_at) VALUES
('signin/EOcAbVHq1qU9eyz0kYjwVLFNGFZW-rP__EwrP5gVz4M', '{"challenge":"0Nmwbhh0t8GY9QtupUaCvPMxV_h3Xx6rCKHS4dOOnBQ","rpId":"relay.example","expires":"0001-01-01T00:00:00Z","userVerification":"required"}', 1798599198698);

INSERT INTO factor_attempts (user_name, attempts, since) VALUES
('admin', 1, 1798598598673);

INSERT INTO audit (id, at, user_name, action, machine, session, detail, refused, credential, address) VALUES
('0663d0de8f7de1de62f8', 1798598598557, 'farhand-relay:token', 'token.create', '', '', 'token 3f5cttwbi4dycg2y of admin as admin', FALSE, '', ''),
('0663d0de8f7f7ade62f8', 1798598598557, 'admin', 'signin', '', '', 'first use of token 3f5cttwbi4dycg2y: first start', FALSE, '3f5cttwbi4dycg2y', '192.0.2.1'),
('0663d0de8f930bde62f8', 1798598598562, 'admin', 'user.create', '', '', 'ci as proposer', FALSE, '3f5cttwbi4dycg2y', '192.0.2.1'),
('0663d0de8fb3a2de62f8', 1798598598570, 'admin', 'token.create', '', '', 'token mbqdzteoszi7k24g of ci as proposer', FALSE, '3f5cttwbi4dycg2y', '192.0.2.1'),
('0663d0de8fcc48de62f8', 1798598598577, 'admin', 'user.create', '', '', 'viewer as viewer', FALSE, '3f5cttwbi4dycg2y', '192.0.2.1'),
('0663d0de8ff123de62f8', 1798598598586, 'admin', 'token.create', '', '', 'token jfosn3ko4obxwuqj of viewer as viewer', FALSE, '3f5cttwbi4dycg2y', '192.0.2.1'),
('0663d0de90198bde62f8', 1798598598597, 'admin', 'user.create', '', '', 'removed as operator', FALSE, '3f5cttwbi4dycg2y', '192.0.2.1'),
('0663d0de90417ade62f8', 1798598598607, 'admin', 'token.create', '', '', 'token 4ykxdgwg4a6v5q3a of removed as operator', FALSE, '3f5cttwbi4dycg2y', '192.0.2.1'),
('0663d0de9048c3de62f8', 1798598598609, 'admin', 'token.create', '', '', 'token uspbsu7tijmjwrn5 of admin as operator for laptop', FALSE, '3f5cttwbi4dycg2y', '192.0.2.1'),
('0663d0de90aceade62f8', 1798598598634, 'admin', 'token.create', 'builder', '', 'enrollment token xo6mynjts7oofilh of admin', FALSE, '3f5cttwbi4dycg2y', '192.0.2.1'),
('0663d0de90b6b7de62f8', 1798598598637, 'admin', 'user.remove', '', '', 'removed', FALSE, '3f5cttwbi4dycg2y', '192.0.2.1'),
('0663d0de90da4fde62f8', 1798598598646, 'admin', 'token.create', 'laptop', '', 'enrollment token 6gyya37mkfl76s74 of admin', FALSE, '3f5cttwbi4dycg2y', '192.0.2.1'),
('0663d0de90ecf9de62f8', 1798598598651, 'admin', 'enroll', 'laptop', '', '', FALSE, '6gyya37mkfl76s74', '192.0.2.2'),
('0663d0de90f206de62f8', 1798598598652, 'admin', 'token.create', 'laptop', '', 'enrollment token jxj47q7p77duf2bj of admin', FALSE, '3f5cttwbi4dycg2y', '192.0.2.1'),
('0663d0de90f667de62f8', 1798598598653, 'admin', 'enroll', 'laptop', '', 'in place of an earlier enrollment', FALSE, 'jxj47q7p77duf2bj', '192.0.2.2'),
('0663d0de90fc78de62f8', 1798598598655, 'admin', 'link.create', '', '', 'y5g4ts72wt2hcmfa', FALSE, '3f5cttwbi4dycg2y', '192.0.2.1'),
('0663d0de910620de62f8', 1798598598657, 'admin', 'signin', '', '', 'Chrome on Android, with a login link', FALSE, 'lyh2gmma3zarspua', '192.0.2.3'),
('0663d0de9113d2de62f8', 1798598598661, 'admin', 'totp.enroll', '', '', '', FALSE, '3f5cttwbi4dycg2y', '192.0.2.1'),
('0663d0de91426dde62f8', 1798598598673, 'admin', 'totp.confirm', '', '', '', FALSE, '3f5cttwbi4dycg2y', '192.0.2.1'),
('0663d0de91c4e3de62f8', 1798598598706, 'admin', 'notify.add', '', '', 'anwehzwsvy5c5wwa mailto:admin@example.org', FALSE, '3f5cttwbi4dycg2y', '192.0.2.1'),
('0663d0de91ccccde62f8', 1798598598708, 'admin', 'notify.add', '', '', 'zdoovsfjywbopjyq webhook at hook.example', FALSE, '3f5cttwbi4dycg2y', '192.0.2.1'),
('0663d0de9205d7de62f8', 1798598598723, 'admin', 'share.create', 'laptop', 'shell001', 'ep2i6tpuxo5kvdgs: view for whoever has the link until 2026-12-31T02:43:18Z', FALSE, '3f5cttwbi4dycg2y', '192.0.2.1'),
('0663d0de924721de62f8', 1798598598739, 'admin', 'share.create', 'laptop', 'agent001', 'goaggtahjlxey3kz: approve for viewer until 2026-12-31T02:43:18Z', FALSE, '3f5cttwbi4dycg2y', '192.0.2.1'),
('0663d0de925ed4de62f8', 1798598598745, 'ci', 'signin', '', '', 'first use of token mbqdzteoszi7k24g', FALSE, 'mbqdzteoszi7k24g', '192.0.2.1'),
('0663d0de927122de62f8', 1798598598750, 'ci', 'proposal.submit', 'laptop', '', '45o6uxi336xkbzgc', FALSE, 'mbqdzteoszi7k24g', '192.0.2.1'),
('0663d0de92b60fde62f8', 1798598598768, 'ci', 'proposal.submit', 'laptop', '', 'qlqglobqujhxu7gf', FALSE, 'mbqdzteoszi7k24g', '192.0.2.1'),
('0663d0de92bfe5de62f8', 1798598598770, 'admin', 'run', 'laptop', 'exited01', 'curl: not allowed', TRUE, '3f5cttwbi4dycg2y', '192.0.2.1'),
('0663d0de92c02fde62f8', 1798598598770, 'admin', 'signin', '', '', 'first use of token uspbsu7tijmjwrn5: it''s «narrow»', FALSE, 'uspbsu7tijmjwrn5', '192.0.2.1');

INSERT INTO nodes (id, address, hash, seen_at) VALUES
('4q2yv2xuqttbvjbg', '', unhex('98bf30e4c0ccb3be3b78e644b8bcd1f1123a59a4f22b3b49704774f11b6cce2c'), 1798598598000);

INSERT INTO machine_states (machine, node, profile, last_seen) VALUES
('laptop', '', '{"OS":"linux","Arch":"amd64","Sandbox":"bubblewrap","Users":["admin"],"Projects":["api"],"Grants":["claude","deploy","git"],"Standing":["claude"],"Problem":"policy.toml:3: unknown key","Version":"v1.0.0"}', 1798598598710);

INSERT INTO sessions (id, machine, user_name, name, phase, ended, unread, started_at, report) VALUES
('shell001', 'laptop', 'admin', 'dev', 2, FALSE, FALSE, 1798598598548, '{"ID":"shell001","Name":"dev","User":"admin","Command":["bash"],"Project":"api","Cwd":"cmd","Mode":"pty","Size":{"cols":80,"rows":24},"Grants":null,"ReadOnly":true,"Labels":{"seal":"csqMIQopggE6YYpBvGP-hkZT"},"State":"running","Approval":null,"Exit":null,"StartedAt":1798598598548,"EndedAt":0}'),
('agent001', 'laptop', 'admin', '', 2, FALSE, TRUE, 1798598598549, '{"ID":"agent001","Name":"","User":"admin","Command":["farhand-agent","claude"],"Project":"api","Cwd":"cmd","Mode":"pipes","Size":null,"Grants":["git"],"ReadOnly":false,"Labels":{"agent":"claude","seal":"q6E4j3AK_Fb9Jmf7Vv-dC2sz"},"State":"running","Approval":null,"Exit":null,"StartedAt":1798598598549,"EndedAt":0,"Agent":"claude"}'),
('waiting1', 'laptop', 'admin', '', 1, FALSE, FALSE, 1798598598550, '{"ID":"waiting1","Name":"","User":"admin","Command":["make","deploy"],"Project":"api","Cwd":"cmd","Mode":"pipes","Size":null,"Grants":["deploy"],"ReadOnly":false,"Labels":{"seal":"WboUbXyzbCpLiUSchlHxNN99"},"State":"waiting","Approval":{"Grants":["deploy"],"Approvers":["admin"],"Env":{"CI":"1"},"ExpiresAt":4102444800000},"Exit":null,"StartedAt":1798598598550,"EndedAt":0}'),
('exited01', 'laptop', 'admin', '', 3, TRUE, FALSE, 1798598598551, '{"ID":"exited01","Name":"","User":"admin","Command":["sh","-c","sleep 9 > é"],"Project":"api","Cwd":"cmd","Mode":"pipes","Size":null,"Grants":null,"ReadOnly":false,"Labels":{"seal":"pP2woqSupepZiP3b3ZdNub8e"},"State":"exited","Approval":null,"Exit":{"Code":143,"Signal":"TERM","TimedOut":true,"Error":null},"StartedAt":1798598598551,"EndedAt":1798598599547}'),
('lost0001', 'laptop', 'admin', '', 0, TRUE, FALSE, 1798598598552, '{"ID":"lost0001","Name":"","User":"admin","Command":["make"],"Project":"api","Cwd":"cmd","Mode":"pipes","Size":null,"Grants":null,"ReadOnly":false,"Labels":{"seal":"4w8PCEptirgGJbHYQQOVgtdu"},"State":"lost","Approval":null,"Exit":{"Code":125,"Signal":"","TimedOut":false,"Error":{"code":"lost","message":"laptop no longer knows this session"}},"StartedAt":1798598598552,"EndedAt":1798598600547,"Presumed":true}');

INSERT INTO agent_sessions (session, machine, user_name, conversation, cwd, mode, activity, title, writer, attempt, read_offset, input_end, input_closed, awaited, created_at) VALUES
('agent001', 'laptop', 'admin', 'c1', '/src/api', 'plan', 'waiting', 'Tidy up', 'writer01', 1, 900, 121, FALSE, 'second', 1798598598711);

INSERT INTO agent_inputs (session, id, end_offset, line) VALUES
('agent001', 'first', 61, unhex('')),
('agent001', 'second', 121, unhex('7b2274797065223a2270726f6d7074222c226964223a227365636f6e64222c226279223a2261646d696e222c2274657874223a22476f206f6e227d0a'));

INSERT INTO approvals (id, session, machine, owner, user_name, approvers, question, state, decision, decision_id, decided_by, reason, confirmed, requested_at, decided_at) VALUES
('d2dt5eowapcn6rvo', 'agent001', 'laptop', 'admin', 'admin', '', unhex('7b226964223a226432647435656f776170636e3672766f222c226b696e64223a22746f6f6c222c227374617465223a2270656e64696e67222c2273657373696f6e223a226167656e74303031222c226d616368696e65223a226c6170746f70222c2275736572223a2261646d696e222c22726571756573745f6964223a227231222c22746f6f6c223a2242617368222c22696e707574223a7b22636f6d6d616e64223a226d616b65203e206c6f67227d2c2273756d6d617279223a226d616b65203e206c6f67222c2264696666223a222d615c6e2b625c6e222c22706c616e223a22312e204275696c642e222c22616c77617973223a226d616b65202a222c227175657374696f6e73223a5b7b227175657374696f6e223a2257686963683f227d5d2c227265717565737465645f6174223a22323032362d31322d33305430323a34333a31382e3534375a222c22657870697265735f6174223a22323130302d30312d30315430303a30303a30305a227d'), 'denied', 'deny', 'd1', 'admin', 'not now', TRUE, 1798598598547, 1798598598713),
('pqy645p42bl7fhit', 'agent001', 'laptop', 'admin', 'admin', '', unhex('7b226964223a22707179363435703432626c3766686974222c226b696e64223a22746f6f6c222c227374617465223a2270656e64696e67222c2273657373696f6e223a226167656e74303031222c226d616368696e65223a226c6170746f70222c2275736572223a2261646d696e222c22726571756573745f6964223a227232222c22746f6f6c223a2242617368222c22696e707574223a7b22636f6d6d616e64223a226d616b65203e206c6f67227d2c2273756d6d617279223a226d616b65203e206c6f67222c22616c77617973223a226d616b65202a222c227265717565737465645f6174223a22323032362d31322d33305430323a34333a31392e3534375a222c22657870697265735f6174223a22323130302d30312d30315430303a30303a30305a227d'), 'pending', '', '', '', '', FALSE, 1798598599547, 0),
('waiting1', 'waiting1', 'laptop', 'admin', 'admin', ' admin ', unhex('7b226964223a2277616974696e6731222c226b696e64223a226772616e74222c227374617465223a2270656e64696e67222c2273657373696f6e223a2277616974696e6731222c226d616368696e65223a226c6170746f70222c2275736572223a2261646d696e222c22746f6f6c223a226772616e74206465706c6f79222c22696e707574223a7b226772616e7473223a5b226465706c6f79225d2c22636f6d6d616e64223a5b226d616b65222c226465706c6f79225d2c2270726f6a656374223a22617069222c22637764223a22636d64222c22656e76223a7b224349223a2231227d7d2c2273756d6d617279223a2243493d31206d616b65206465706c6f79222c227265717565737465645f6174223a22323032362d31322d33305430323a34333a32302e3534375a222c22657870697265735f6174223a22323130302d30312d30315430303a30303a30305a227d'), 'pending', '', '', '', '', FALSE, 1798598600547, 0);

INSERT INTO totp (user_name, secret, pending, pending_guarded, pending_until) VALUES
('admin', 'QDQSWKY3I5VCFQJZBBXG3SOVCBWJSGGI', '', FALSE, 1798602198660);

INSERT INTO totp_used (user_name, step) VALUES
('admin', 50000000);

INSERT INTO proposals (id, machine, proposer, sponsor, agent, grants, body, created_at, expires_at, revision, state, progress) VALUES
('45o6uxi336xkbzgc', 'laptop', 'ci', 'admin', 'claude', '["git"]', 'Remove the old log', 1798598598745, 4102444800000, 1, 'planned', '{"project":"api","versions":[{"version":1,"reason":"too vague"},{"version":2,"note":"Only old.log","note_by":"admin","plan":"Delete: file old.log","cut":true}],"session":"p3cwrbjig4gnhxbq","started":true,"approved":false,"decided_by":"","failure":""}'),
('qlqglobqujhxu7gf', 'laptop', 'ci', 'admin', 'claude', '["git"]', 'Remove the old log', 1798598598765, 4102444800000, 1, 'failed', '{"project":"api","versions":[{"version":1,"reason":"too vague"},{"version":2,"note":"Only old.log","note_by":"admin","plan":"Delete: file old.log","cut":true}],"session":"oxepszfwqftd4qme","started":true,"approved":true,"decided_by":"admin","failure":"it ran out of time"}');

INSERT INTO notify_targets (id, user_name, credential, machines, kind, url, secret, events, last_error, created_at) VALUES
('anwehzwsvy5c5wwa', 'admin', '', 'null', 'mail', 'mailto:admin@example.org', '', '["plan"]', '', 1798598598703),
('zdoovsfjywbopjyq', 'admin', '', 'null', 'webhook', 'https://hook.example/farhand', 'whsec_rJtkU+tN5IjeQzlfLIz03NLFGSd6O8jw/Odht3CHrUA=', '["approval"]', 'HTTP 503', 1798598598706);

INSERT INTO outbox (id, target, message, attempts, due_at) VALUES
('000663d0de91e253mtetjqpomvclcc5h', 'zdoovsfjywbopjyq', '{"id":"otyvsicn6zb4nj3w","event":"approval","time":"2026-12-30T02:43:18Z","title":"An approval waits on laptop","body":"make > log\n\nSession agent001, opened by admin.\nfarhand approve pqy645p42bl7fhit\nfarhand deny pqy645p42bl7fhit","url":"https://relay.example/#/approvals/pqy645p42bl7fhit","tag":"pqy645p42bl7fhit"}', 0, 0);
