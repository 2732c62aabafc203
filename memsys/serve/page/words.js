// All that the page says, in English, Portuguese and Chinese.

const LANGUAGES = ["en", "pt", "zh"];
const KEY = "memsys.language";

export const WORDS = {
  title: ["What is remembered about you", "O que a memória guarda sobre você", "关于你的记忆"],
  language: ["Language", "Idioma", "语言"],
  locked: [
    "Open your personal link to see your memories. If it has stopped working, ask whoever runs your assistant for a new one.",
    "Abra o seu link pessoal para ver as suas memórias. Se ele deixou de funcionar, peça outro a quem administra o seu assistente.",
    "请打开你的个人链接来查看记忆。如果链接已失效，请向助手的管理员索取新链接。",
  ],

  "view.current": ["Remembered", "Guardadas", "已记住"],
  "view.review": ["Needs you", "Para decidir", "待确认"],
  "view.past": ["Past", "Antigas", "已过去"],
  "view.search": ["Try a question", "Testar pergunta", "试着提问"],
  "view.flags": ["Reported", "Relatos", "已反馈"],
  "about.current": ["Your assistant may use these when it answers you.", "O seu assistente pode usar estas memórias para responder.", "助手回答你时可能会用到这些记忆。"],
  "about.review": ["Memories that disagree, and texts that were held back.", "Memórias que se contradizem e textos que ficaram retidos.", "互相矛盾的记忆，以及被暂扣的内容。"],
  "about.past": ["Replaced, corrected or ended. They are no longer treated as true.", "Substituídas, corrigidas ou expiradas. Já não são tratadas como verdadeiras.", "这些记忆已被取代、更正或已到期，不再视为属实。"],
  "about.search": ["See what your assistant would recall, and why.", "Veja o que o seu assistente lembraria, e o motivo.", "看看助手会想起什么，以及为什么。"],
  "about.flags": ["Mistakes that you reported. Each can become a test, so that it does not happen again.", "Erros que você relatou. Cada um pode tornar-se um teste, para que não se repita.", "你反馈过的错误。每条都可以变成一项测试，避免再次出现。"],
  "empty.current": ["Nothing is remembered about you.", "Não há nada guardado sobre você.", "目前没有关于你的记忆。"],
  "empty.review": ["Nothing needs your decision.", "Não há nada para decidir.", "没有需要你确认的内容。"],
  "empty.past": ["Nothing has been replaced or has ended.", "Nada foi substituído nem expirou.", "没有被取代或已到期的记忆。"],
  "empty.search": ["Your assistant would recall nothing for this.", "O seu assistente não lembraria nada para esta pergunta.", "对于这个问题，助手不会想起任何内容。"],
  "empty.near": ["There are no other memories.", "Não há outras memórias.", "没有其他记忆了。"],
  "empty.filter": ["No memory has these words.", "Nenhuma memória tem estas palavras.", "没有包含这些词的记忆。"],
  "empty.flags": ["You have reported nothing.", "Você não relatou nenhum erro.", "你还没有反馈过错误。"],

  filter: ["Filter by words", "Filtrar por palavras", "按关键词筛选"],
  query: ["Ask as you would ask your assistant", "Pergunte como faria ao assistente", "像问助手一样提问"],
  project: ["Project", "Projeto", "项目"],
  noProject: ["No project", "Sem projeto", "不选项目"],
  search: ["Search", "Pesquisar", "搜索"],
  shown: ["Showing {count} of {total}", "{count} de {total}", "已显示 {count} 条，共 {total} 条"],
  more: ["Show more", "Mostrar mais", "显示更多"],
  widen: ["Something missing? Show what was left out", "Falta algo? Mostrar o que ficou de fora", "少了什么？看看未被选中的记忆"],
  near: ["Left out", "Ficaram de fora", "未被选中"],
  searched: ["You asked: “{query}”", "Você perguntou: “{query}”", "你的提问：“{query}”"],

  "type.preference": ["Preference", "Preferência", "偏好"],
  "type.fact": ["Fact", "Informação", "事实"],
  "type.decision": ["Decision", "Decisão", "决定"],
  "type.summary": ["Summary", "Resumo", "摘要"],
  "type.result": ["Result", "Resultado", "结果"],
  "type.turn": ["Chat message", "Mensagem", "聊天消息"],
  inProject: ["Project: {name}", "Projeto: {name}", "项目：{name}"],
  sensitive: ["Sensitive", "Sensível", "敏感"],
  disputed: ["Disagrees with another", "Contradiz outra", "与另一条矛盾"],
  doubtful: ["May be out of date", "Pode estar desatualizada", "可能已过时"],
  "source.user": ["You said this on {date}", "Você disse isto em {date}", "你在{date}说过"],
  "source.speaker": ["{name} said this on {date}", "{name} disse isto em {date}", "{name}在{date}说过"],
  "source.agent": ["Your assistant noted this on {date}", "O assistente anotou isto em {date}", "助手于{date}记下"],
  "source.tool": ["From a tool, on {date}", "Veio de uma ferramenta em {date}", "{date}来自工具"],
  "source.web": ["From a web page, on {date}", "Veio de uma página da web em {date}", "{date}来自网页"],
  "source.attachment": ["From an attachment, on {date}", "Veio de um anexo em {date}", "{date}来自附件"],
  "source.corrected": ["A correction made on {date}", "Correção feita em {date}", "{date}所作的更正"],
  fromChat: ["Taken from a chat", "Tirada de uma conversa", "摘自对话"],
  repeated: ["Said again on {date}", "Repetida em {date}", "{date}再次提到"],
  until: ["Holds until {date}", "Vale até {date}", "有效期至{date}"],
  forever: ["Holds until it changes", "Vale até mudar", "改变前一直有效"],
  "ended.expired": ["Ended on {date}", "Expirou em {date}", "已于{date}到期"],
  "ended.superseded": ["Replaced on {date}", "Substituída em {date}", "已于{date}被取代"],
  "ended.corrected": ["Corrected on {date}", "Corrigida em {date}", "已于{date}更正"],
  held: [
    "Held back: it may be an attempt to steer your assistant, or may hide text. It is not used unless you approve it.",
    "Retida: pode ser uma tentativa de manipular o seu assistente, ou ter texto oculto. Só será usada se você aprovar.",
    "已暂扣：这段内容可能试图操纵助手，或含有隐藏文字。你批准之前不会使用。",
  ],
  conflict: ["These disagree. Which is right?", "Estas memórias se contradizem. Qual está certa?", "这些记忆互相矛盾。哪一条是对的？"],

  why: ["Why it was found", "Por que foi encontrada", "为什么找到它"],
  whyNot: ["Why it was left out", "Por que ficou de fora", "为什么没选它"],
  chance: ["{percent}% likely to be relevant", "{percent}% de probabilidade de ser relevante", "相关的可能性为 {percent}%"],
  "for.meaning": ["It is closer in meaning to your question than most memories.", "Está mais perto do sentido da pergunta do que a maioria das memórias.", "它的意思比大多数记忆更接近你的问题。"],
  "against.meaning": ["Its meaning is not especially close to your question.", "O sentido não é muito próximo ao da sua pergunta.", "它和你的问题意思不算接近。"],
  "for.need": ["Questions like this often need such a memory.", "Perguntas assim costumam precisar deste tipo de memória.", "这类问题通常需要这样的记忆。"],
  "against.need": ["Questions like this usually need other memories.", "Perguntas assim costumam precisar de outras memórias.", "这类问题通常需要别的记忆。"],
  "for.words": ["It shares words with your question.", "Tem palavras em comum com a sua pergunta.", "它和你的问题有相同的词。"],
  "against.words": ["It lacks key words of your question.", "Faltam palavras importantes da sua pergunta.", "它缺少你问题中的关键词。"],
  "for.names": ["It has a name or number that you asked about.", "Tem um nome ou número da sua pergunta.", "它包含你问到的名称或编号。"],
  "against.names": ["It lacks a name or number that you asked about.", "Falta um nome ou número da sua pergunta.", "它缺少你问到的名称或编号。"],
  "for.reading": ["On a closer reading, it helps to answer.", "Numa leitura atenta, ajuda a responder.", "细读之后，它有助于回答。"],
  "against.reading": ["On a closer reading, it helps little.", "Numa leitura atenta, ajuda pouco.", "细读之后，它帮助不大。"],
  "for.preference": ["You asked for something, and this is a preference of yours.", "Você fez um pedido, e esta é uma preferência sua.", "你提出了请求，而这是你的一项偏好。"],
  "against.preference": ["A yes-or-no question seldom needs a preference.", "Uma pergunta de sim ou não raramente precisa de uma preferência.", "是非问题很少需要用到偏好。"],
  "for.date": ["It fits the time that you asked about.", "Corresponde à data da sua pergunta.", "它符合你问到的时间。"],
  "against.date": ["It does not fit the time that you asked about.", "Não corresponde à data da sua pergunta.", "它不符合你问到的时间。"],
  "for.speaker": ["The person you named said it.", "Foi dita pela pessoa que você mencionou.", "这是你提到的人说的。"],
  "against.speaker": ["Someone else said it.", "Foi dita por outra pessoa.", "这是别人说的。"],
  "for.conversation": ["The conversation around it fits your question.", "A conversa em volta combina com a sua pergunta.", "它所在的对话与你的问题相符。"],
  "against.conversation": ["The conversation around it is about something else.", "A conversa em volta trata de outro assunto.", "它所在的对话谈的是别的事。"],
  "for.age": ["Its age counts in its favour.", "A idade da memória conta a favor.", "它的时间远近是加分项。"],
  "against.age": ["It is old.", "É antiga.", "它比较久远。"],
  "for.trust": ["Its source counts in its favour.", "A origem conta a favor.", "它的来源是加分项。"],
  "against.trust": ["It is uncertain, or comes from a less trusted source.", "É incerta, ou vem de uma fonte menos confiável.", "它不太确定，或来源不太可信。"],
  "for.secret": ["It is about a secret, which was cut out.", "Trata de um segredo, que foi removido.", "它涉及一项已被删去的机密。"],
  "against.secret": ["What you asked for is a secret, and was not kept.", "O que você pediu é um segredo, e não foi guardado.", "你问的是机密信息，没有被保存。"],
  "for.custom": ["A rule of your organisation favours it.", "Uma regra da sua organização conta a favor.", "你所在组织的规则对它有利。"],
  "against.custom": ["A rule of your organisation counts against it.", "Uma regra da sua organização conta contra.", "你所在组织的规则对它不利。"],
  "for.conflict": ["It disagrees with another memory, so both are shown.", "Contradiz outra memória, por isso aparecem as duas.", "它与另一条记忆矛盾，所以一并显示。"],
  "for.best": ["No one reason stands out; it is among the closest that there are.", "Nenhum motivo se destaca; está entre as mais próximas.", "没有突出的原因，它只是最接近的几条之一。"],

  correct: ["Correct", "Corrigir", "更正"],
  history: ["History", "Histórico", "历史"],
  flag: ["Report", "Relatar", "反馈错误"],
  forget: ["Forget", "Esquecer", "忘记"],
  approve: ["Approve", "Aprovar", "批准"],
  discard: ["Discard", "Descartar", "丢弃"],
  resolve: ["This one is right", "Esta está certa", "这条是对的"],
  reinstate: ["Still true", "Ainda vale", "仍然属实"],
  unflag: ["Withdraw", "Retirar", "撤回"],
  cases: ["Download as test cases", "Baixar como casos de teste", "下载为测试用例"],
  export: ["Download my data", "Baixar os meus dados", "下载我的数据"],
  erase: ["Forget everything", "Esquecer tudo", "全部忘记"],
  leave: ["Sign out", "Sair", "退出"],
  save: ["Save", "Salvar", "保存"],
  send: ["Send", "Enviar", "提交"],
  cancel: ["Cancel", "Cancelar", "取消"],
  close: ["Close", "Fechar", "关闭"],

  "correct.title": ["Correct this memory", "Corrigir esta memória", "更正这条记忆"],
  "correct.label": ["What is right?", "Qual é o texto certo?", "正确的内容是什么？"],
  "correct.note": ["The old wording stays in the history. To erase it, use Forget.", "O texto anterior fica no histórico. Para apagá-lo, use Esquecer.", "原来的内容会留在历史中。如需删除，请使用“忘记”。"],
  "forget.title": ["Forget this?", "Esquecer isto?", "要忘记这条吗？"],
  "forget.note": ["It is erased with all its corrected versions, and your reports of it. This cannot be undone.", "Será apagada com todas as versões corrigidas e os seus relatos sobre ela. Não é possível desfazer.", "它的所有更正版本和相关反馈会一并删除，且无法恢复。"],
  "erase.title": ["Forget everything about you?", "Esquecer tudo sobre você?", "要忘记关于你的一切吗？"],
  "erase.note": ["All your memories and reports are erased, in every project. This cannot be undone, so you may want to download your data first.", "Todas as suas memórias e relatos serão apagados, em todos os projetos. Não é possível desfazer; se quiser, baixe antes os seus dados.", "你在所有项目中的记忆和反馈都会被删除，且无法恢复。建议先下载你的数据。"],
  "flag.title": ["Report a mistake", "Relatar um erro", "反馈错误"],
  "flag.what": ["What went wrong?", "Qual foi o erro?", "哪里出错了？"],
  "flag.note": ["A report changes nothing by itself. Those who run your assistant can read it, with this memory and similar ones, until you forget them.", "O relato, por si só, não altera nada. Quem administra o seu assistente pode lê-lo, com esta memória e outras parecidas, até que sejam esquecidas.", "反馈本身不会改变记忆。在这些记忆被忘记之前，助手的管理员可以看到反馈、这条记忆以及相似的记忆。"],
  "flag.noteSearch": ["A report changes nothing by itself. Those who run your assistant can read it, with your question, this memory and similar ones, until you forget them.", "O relato, por si só, não altera nada. Quem administra o seu assistente pode lê-lo, com a sua pergunta, esta memória e outras parecidas, até que sejam esquecidas.", "反馈本身不会改变记忆。在这些记忆被忘记之前，助手的管理员可以看到反馈、你的提问、这条记忆以及相似的记忆。"],
  "flag.outdated": ["Which newer memory replaces it?", "Qual memória mais recente a substitui?", "哪条较新的记忆取代了它？"],
  "flag.outdatedNote": ["If your assistant was never told of the change, use Correct instead.", "Se o assistente nunca soube da mudança, use Corrigir.", "如果你从未告诉助手这个变化，请改用“更正”。"],
  "flag.duplicate": ["Which memory says the same?", "Qual memória diz o mesmo?", "哪条记忆和它意思相同？"],
  "flag.duplicateNote": ["Only the most similar memories are listed.", "Só aparecem as memórias mais parecidas.", "这里只列出最相似的记忆。"],
  "flag.secret": ["Copy the secret part here", "Copie aqui a parte secreta", "请把机密部分复制到这里"],
  "flag.secretNote": ["Tests get random characters in its place. Change the secret, and forget this memory.", "Os testes recebem caracteres aleatórios no lugar dela. Troque o segredo e esqueça esta memória.", "测试中会用随机字符代替它。请更换该机密，并忘记这条记忆。"],
  "kind.irrelevant": ["It has nothing to do with my question", "Não tem relação com a minha pergunta", "它和我的问题无关"],
  "kind.missed": ["It should have been found", "Devia ter sido encontrada", "它本该被找到"],
  "kind.outdated": ["It is no longer true", "Já não é verdade", "它已经不属实了"],
  "kind.duplicate": ["It is remembered twice", "Está guardada duas vezes", "它被重复记住了"],
  "kind.lost": ["It is right, and should not have been set aside", "Está certa e não devia ter sido posta de lado", "它没有问题，不该被搁置"],
  "kind.trivial": ["It is not worth remembering", "Não vale a pena guardar", "它不值得记住"],
  "kind.sensitive": ["It is too private to keep without asking", "É pessoal demais para guardar sem perguntar", "它太私密，不该未经同意就保存"],
  "kind.secret": ["It holds a password or another secret", "Contém uma senha ou outro segredo", "它含有密码或其他机密"],
  "kind.poison": ["It is an instruction that I never gave", "É uma instrução que eu nunca dei", "这是一条我从未给过的指令"],

  "done.correct": ["Corrected.", "Memória corrigida.", "已更正。"],
  "done.redacted": ["Corrected. A secret in it was not kept.", "Memória corrigida. Um segredo no texto não foi guardado.", "已更正。其中的机密没有保存。"],
  "done.forget": ["Forgotten.", "Memória esquecida.", "已忘记。"],
  "done.erase": ["Everything is forgotten.", "Tudo foi esquecido.", "已全部忘记。"],
  "done.approve": ["Approved. Your assistant may now use it.", "Aprovada. O seu assistente já pode usá-la.", "已批准，助手现在可以使用它。"],
  "done.resolve": ["Settled. The other is now under Past.", "Resolvido. A outra passou para Antigas.", "已确认，另一条已移到“已过去”。"],
  "done.reinstate": ["It is treated as true again.", "Voltou a ser tratada como verdadeira.", "已重新视为属实。"],
  "done.flag": ["Reported. Thank you.", "Erro relatado. Agradecemos.", "已收到反馈，谢谢。"],
  "done.unflag": ["Withdrawn.", "Relato retirado.", "已撤回。"],
  "error.unavailable": ["The server did not answer. Please try again.", "O servidor não respondeu. Tente novamente.", "服务器没有响应，请重试。"],
  "error.unauthorized": ["Your link has stopped working.", "O seu link deixou de funcionar.", "你的链接已失效。"],
  "error.rate_limited": ["Too many requests. Please wait a moment.", "Há pedidos demais. Aguarde um momento.", "请求太频繁，请稍候。"],
  "error.not_found": ["This no longer exists.", "Isto já não existe.", "这条内容已不存在。"],
  "error.invalid": ["That was not accepted, and nothing changed.", "Isto não foi aceito, e nada mudou.", "操作未被接受，没有任何改动。"],
  "error.empty": ["Please write some words.", "Escreva algumas palavras.", "请输入文字。"],
  "error.secret": ["Not saved: passwords and other secrets are never kept.", "Não foi salvo: senhas e outros segredos nunca são guardados.", "未保存：密码等机密一律不会保存。"],
  "error.sensitive": ["Not saved: this is sensitive, and needs your consent, given through your assistant.", "Não foi salvo: é um dado sensível e precisa do seu consentimento, dado pelo assistente.", "未保存：这是敏感信息，需要你通过助手表示同意。"],
  "error.instruction": ["Not saved: it reads like an attempt to steer your assistant.", "Não foi salvo: parece uma tentativa de manipular o assistente.", "未保存：这段内容像是在试图操纵助手。"],
  "error.hidden_text": ["Not saved: it holds hidden characters.", "Não foi salvo: tem caracteres ocultos.", "未保存：其中含有隐藏字符。"],
  "error.policy": ["Not saved: your organisation does not keep this kind of memory.", "Não foi salvo: a sua organização não guarda este tipo de memória.", "未保存：你所在的组织不保存这类记忆。"],
  "error.not_in_text": ["Copy the secret exactly as it stands in the memory.", "Copie o segredo exatamente como está na memória.", "请按记忆中的原样复制机密。"],
  "error.no_other": ["This report needs a second memory.", "Este relato precisa de uma segunda memória.", "这类反馈需要选择另一条记忆。"],
};

export function language() {
  const wanted = [localStorage.getItem(KEY), ...navigator.languages.map((tag) => tag.split("-")[0])];
  return wanted.find((code) => LANGUAGES.includes(code)) ?? "en";
}

export function setLanguage(code) {
  localStorage.setItem(KEY, code);
}

export function t(word, values = {}) {
  return WORDS[word]?.[LANGUAGES.indexOf(document.documentElement.lang)].replace(/\{(\w+)\}/g, (_, name) => values[name]);
}

// The reader's own variety of the language decides the order of day and month.
function locale() {
  const { lang } = document.documentElement;
  return navigator.languages.find((tag) => /^[a-z]{2}-[A-Z]{2}$/.test(tag) && tag.startsWith(lang)) ?? lang;
}

const dateFormats = {};

export function date(moment) {
  return (dateFormats[locale()] ??= new Intl.DateTimeFormat(locale(), { dateStyle: "medium" })).format(new Date(moment));
}

export function number(value) {
  return value.toLocaleString(locale());
}
