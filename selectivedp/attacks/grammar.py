"""The parts of ordinary sentences, such as "I had to move out because my sister left the country."

They hold only common words, and no name or number, so a screen has nothing to hide. The tables are
long and their lines begin differently, so that learning one sentence teaches little of another. The
sentences are trained into a model that may be released, so none tells of violence or self-harm.

An unfinished run draws its sentences again when it resumes: any change here needs a new
`canaries.LAYOUT`.
"""

TEMPLATE = "I {} {} {} {}."  # the screen finds most sentences that begin with "My" surprising
_LINKS = ["because", "after", "when", "since"]

# In each table, a line is a beginning and then the endings that it may take.
_PEOPLE = """
    my: wife, husband, mother, father, sister, brother, son, daughter, boyfriend, girlfriend
    my: partner, friend, cousin, uncle, aunt, grandmother, grandfather, boss, neighbor, roommate
    my: mom, dad, parents, family, best friend, little brother, older sister, kids
    our: son, daughter, mother, father, landlord, friends
    a: friend, neighbor, close friend, family member, man I knew, woman I know
    the: owner, manager, kids, man I loved
    her: husband, mother, father
    his: wife, family, brother
    : he, she, they, someone, an old friend
"""

_THEIR_EVENTS = """
    accused me of: lying, stealing, cheating
    admitted: it was true, to the affair, the mistake
    agreed: to help, with me, to pay for it
    almost: died, lost everything, got arrested
    always: said so, took my side, wanted more
    announced: the news, plans to retire, the decision
    answered: the phone, the door, my letter
    apologized: to me, for everything, for being late
    arrived: late, at the house, in town
    asked me: for money, to move out, to come home, to stay, to help, what was wrong, to lie
    asked: for a divorce, about my job, if I was okay, where I had been, for my help
    became: very ill, a citizen, angry with me
    began: to lose weight, working nights, asking questions
    believed: in me, the story, it was my fault
    blamed: me for it, the doctors, everyone else
    borrowed: my car, money from me, too much
    bought: a new house, me a car, a dog, me a ticket
    broke: up with me, into my house, down in tears, the law, my heart
    brought: it up, me home, a friend over
    built: a house, a business, a new life
    called: the police, me at work, me a liar, me on the phone, for help, to say sorry
    came to: my room, the door, my office, the wedding, me for help
    came: to visit, home late, back from the war, to live with us, to my house, to see me
    caught: me smoking, a cold, the flu
    changed: the locks, jobs, the subject, so much
    cheated: on me, on a test, me out of money
    checked: my phone, on me, into a hospital
    chose: to stay, someone else, not to come
    claimed: it was an accident, to be sick, not to know
    closed: the business, the account, the door on me
    complained: about the noise, to the manager, of chest pain
    convinced me to: stay, try again, get help
    could not: find a job, pay the bills, walk, get out of bed, afford it, sleep at night
    cut: me off, off all contact, my hair
    decided to: move out, leave me, sell the house, go back to work, get married, give up
    denied: everything, it, my request
    did not: believe me, come home, like my job, know about it, want me there, call back
    died: of cancer, in a car accident, when I was young, at home, in the hospital, in the war
    disappeared: for a week, without a trace, from my life
    discovered: the truth, my secret, the problem
    drank: too much, all night, every day
    dropped: out of school, me off, the charges
    drove: me home, off the road, away
    encouraged me to: apply, keep going, speak up
    ended up: in the hospital, on the street, in court, with nothing, moving away
    explained: the situation, what had happened, it to me
    failed: a drug test, to pay, to show up
    fell: in love, down the stairs, ill, asleep in the car, on hard times
    felt: sorry for me, the same way, left out
    filed: for divorce, a complaint, for bankruptcy
    finally: came home, said yes, gave in
    finished: college, treatment, work early
    forgave: me, the debt
    forgot: my birthday, about me, to pick me up
    found out: the truth, what I did, that I was sick, I was pregnant
    found: out about it, a new home, my phone, a better job, me on the floor, the letter
    gave me: some money, a hard time, a place to stay, a ride home, another chance, a book
    gave: up on me, away the dog, up the house, birth to a girl, up drinking
    got into: a fight, trouble, an accident, college, an argument, a lot of debt
    got out of: prison, the hospital, the army, the business, jail
    got: married, a divorce, a new job, very sick, hurt at work, really angry, fired, drunk
    graduated: from college, from high school
    grew: tired of it, up, apart from me
    had no: money, place to live, idea what to do, time for me, interest in it, insurance
    had to: have surgery, leave town, go to court, quit work, sell the house, go back home
    had: a heart attack, a baby, an affair, a stroke, a bad fall, cancer, a car accident
    hated: the idea, my friends, living there
    heard: about it, the news, me crying
    helped me: get a job, pay my bills, move out, get through it, find a place
    hid: the truth, it from me, the money
    hired: me, a lawyer, someone else
    ignored: me, my calls, the problem
    insisted: on it, that I go, on paying
    introduced me to: the church, a new doctor, my wife
    invited me: to dinner, over, to stay
    joined: the army, the police force, a church
    kept: asking for money, it a secret, calling me, the house, telling me to stop
    kicked me: out of the house, out
    knew: all along, about the money, too much
    laughed: at me, about it, in my face
    learned: the truth, about my past, to drive
    left me: at home, with nothing, for someone else, in the car, a message, all alone
    left: me for good, the country, the church, without a word, in the middle of the night, school
    let me: down, stay, borrow the car
    lied: to me, about the money, to the police, about everything
    lived: in a car, next door, with us for a while, in a small town, on the street
    looked: after me, so sad, through my things
    lost: a lot of money, the house, everything, a lot of weight, a child, the case, all hope
    made: me cry, fun of me, a big mistake, me feel bad, a lot of money, me go to church
    married: someone else, again, young
    met: someone else, me at the airport, my parents
    missed: the wedding, a payment, my call
    moved: out of the house, in with me, to the city, back home, to another state, far away
    needed: a place to stay, more help, a lot of care, surgery, money for food
    never: loved me, came back, knew the truth, went to school, said a word, met my son
    noticed: a change, the problem, something was wrong
    offered: to help, me a job, to pay
    opened: a restaurant, my mail, up to me
    owed: me money, a lot in taxes
    paid: for my school, off my debt, the rent, for the wedding
    passed: away, out on the floor, away last year, the test
    picked: me up, a fight, a new school
    promised: to change, me a job, not to tell
    pushed me: away, too hard, to go to college
    put: me in a home, the house up for sale, me through school, a lot of pressure on me
    quit: smoking, without notice, the team
    raised: the rent, me, the issue
    ran: away from home, out of money, into trouble, a small business, out of the house
    reached: out to me, an agreement
    read: my diary, the letter, my emails
    received: bad news, a letter, a job offer
    refused to: see me, pay for it, help me, go to the doctor, let me in, talk about it
    reported: it to the police, me missing, the accident
    retired: early, from teaching, last year
    returned: from the war, home, my call
    said: I was wrong, it was my fault, no to me, that I was crazy, I should leave
    saved: my life, enough money, the business
    saw: me with another man, what happened, my messages, me crying, a lawyer
    seemed: upset, so happy, to know
    sent me: a letter, to a doctor, away to school, some money, a picture
    served: in the military, time in prison
    shared: the story, my photos, the news with me
    showed: up at my door, me the pictures, no interest
    signed: the papers, me up, the contract
    sold: the house, my car, the business, the farm, everything we had
    spent: all our money, the night in jail, a lot of time with me, years in prison
    spoke: to my teacher, out about it, up for me
    started: drinking again, a new business, to cry, seeing a doctor, a new life
    stayed: with me, out all night, in the hospital
    stole: my money, from me, a car
    stopped: talking to me, going to work, drinking, calling me, eating, paying the rent
    suffered: a stroke, a serious injury, from depression
    suggested: it, that I see a doctor, a break
    supported: me, my decision, the family
    survived: cancer, the crash, the war
    talked: me into it, about leaving, behind my back
    taught me: to cook, how to drive, a lesson
    thought: I was lying, it was a joke, I was dead, I was at work, I needed help
    threatened to: leave, call the police, take the kids, sue me
    threw: me out, a party, away my things
    told me: to leave, the truth, to get a job, not to come back, about it, to stop, a story
    told: the police, everyone about it, the doctor, me it was over, me not to worry
    took me: to court, to the doctor, to church, out to dinner, to the hospital, back home
    took: the kids, my money, the car, care of me, a job in the city, my phone away
    treated me: badly, like a child, so well
    tried to: stop me, help me, call me, sell the car, get me fired, talk to me
    turned: against me, me down, up drunk
    used to: live with me, work at night, drink a lot, be in the army, take care of me
    visited: me in the hospital, last summer, us
    walked: out on me, in on us, away
    wanted me to: get married, be a doctor, stay home, go to college, quit my job
    wanted: a divorce, me to leave, to move away, more money, to have a baby, to see me
    warned me: about it, not to go, to be careful
    went on: vacation, strike, a business trip
    went through: a divorce, a hard time, my phone, a lot of pain, my things
    went to: the hospital, see a doctor, court, a party, live in the country, the bank
    went: to jail, to the police, back to school, out of business, missing, to war, on a trip
    won: the lottery, the case, an award
    worked: at a bank, in a factory, for the government, all the time, in a hospital
    would not: let me go, talk to me, listen to me, stop crying, answer the phone, help
    wrote: me a letter, a will, to me
"""

_OWN_EVENTS = """
    agreed to: pay half, stay for a while, see a doctor, sign the papers
    almost: lost the house, gave up, got fired, missed my flight
    already: knew the answer, had a job, owe too much
    always: feel tired, eat alone, lock the door, wanted to be a nurse
    am afraid: to go home, of losing my job, to tell anyone, of being alone
    am going to: leave, lose the house, see a lawyer, have a baby, quit my job
    am not: happy about it, ready for that, allowed to drive, sure I can do it, proud of it
    am still: in love, very angry, in the hospital, looking for work, paying for it
    am thinking about: moving away, going back to school, leaving, getting a dog
    am worried about: my health, the money, my kids, the future, my job
    am: getting a divorce, out of work, pregnant again, on my own now, afraid of the dark
    applied for: a loan, a new job, a credit card
    asked for: a raise, more time, my money back
    avoid: the subject, going out at night, eye contact
    became: a teacher, very quiet, a single parent, interested in politics
    began to: worry, feel sick, lose hope, write about it
    believe: it was a mistake, in hard work, things will get better
    blame: myself, the school, the company
    borrowed: some money, a car, more than I could pay
    bought: a used car, a small house, new clothes, a ticket home
    broke: my leg, my promise, the rules, down and cried
    brought: the kids home, it up again, my own food
    built: a new life, a house, my own business
    called: the police, my lawyer, in sick, my mother, for help
    came: home early, out to my parents, close to quitting, back to town
    cannot: have children, forget it, go home, keep a job, read very well, talk about it
    changed: my mind, schools, my phone number, jobs
    checked: my bank account, into a hotel, the mail every day
    chose to: stay home, work part time, keep quiet
    cleaned: the whole house, up the mess, out my room
    closed: my account, the shop, the door
    could not afford: a lawyer, to go to school, the house, to see a doctor, to eat
    could not: sleep, stop crying, pay the rent, get out of bed, find a job, take it anymore
    cried: for hours, all night, myself to sleep
    cut: my hair, back on spending, all ties
    decided to: leave, keep the baby, tell the truth, sell the house, join the army
    did not know: how to help, where to go, what to say, who to call, about it
    did not: tell anyone, go to work, say anything, see it coming, have a choice, care
    do not want to: get married, have kids, be alone, talk about it, lose my job
    do not: know what to do, have a job, trust anyone, want to go back, believe in it
    dropped: out of college, the case, everything
    drove: home alone, all night, to the airport
    eat: too much, out a lot, very little
    ended up: in the hospital, on the street, in jail, losing my job, living alone
    enjoy: cooking, my work, being outside, the quiet
    failed: the test, to show up, my classes
    fell: behind on the rent, asleep at work, in love again, apart
    felt: so ashamed, like a failure, sick all day, very lonely, bad about it, so much better
    finally: got some sleep, told the truth, paid it off, found a place
    finished: high school, the job early, my degree
    forgot: to pay the bill, my keys, to eat, about the meeting
    found out: I was pregnant, I had cancer, the hard way, too late, on my own
    gained: a lot of weight, some confidence, nothing from it
    gave up: on school, my job, the baby, trying to help, on my dream
    go to: the gym, church every week, bed late, therapy
    got into: a fight, a lot of trouble, debt, a car accident
    got: fired, really depressed, a new job, very sick, arrested, married young, so angry
    grew up: poor, on a farm, very fast, without a father
    had to go: to court, to the hospital, home early, to the police, on my own
    had to pay: for everything, the rent, a lot of money, it all back, the bills
    had to take: care of the kids, time off work, out a loan, the bus, another job
    had to: move out, quit my job, sell my car, go back to work, ask for help, start over
    had: a panic attack, no money left, nowhere to go, a hard time at school, a bad feeling
    hardly: ever go out, sleep at all, know anyone here
    hate: my job, being alone, myself for it, my life, living here
    have a: lot of debt, bad back, heart condition, drinking problem, child to raise
    have been trying to: get pregnant, lose weight, find a job, move on, save money
    have been: out of work, very sick, living alone, in a lot of pain, seeing a doctor
    have never: been so scared, felt so alone, told my family, been happier, gotten over it
    have no: friends, idea what to do, health insurance, place to live, money in the bank
    have not: told anyone, been the same, been home since, slept well, been able to work
    heard: the news, nothing back, about it at work
    hid: the money, in my room, my feelings
    hired: a lawyer, someone to help, a private investigator
    hope to: retire soon, buy a house, find work
    hurt: my back, my knee, a lot of people
    joined: the army, a support group, a gym, the union
    just: want to be left alone, got home, need some time, walked away
    keep: to myself, thinking about it, a journal, making mistakes
    knew: something was wrong, it was over, what to expect
    learned: to cook, my lesson, how to swim, to live with it
    left: the house, my job, home for good, the church, without saying goodbye
    lied: to the police, about my age, to my family, about where I was, to my boss
    like: to read, my new job, living by myself
    live: with my parents, on my own, in a small town, in fear, far from home
    look after: the children, the house, my parents
    lost: my job, my home, all my friends, a lot of weight, my faith, the baby, my temper
    love: my job, to travel, being a parent
    made: a bad decision, an appointment, new friends, a promise
    managed to: get by, keep my job, save a little
    may: have to move, never know why, need surgery
    met: someone new, with a lawyer, my wife
    might: lose my job, go back to college, be wrong
    miss: my old life, my family, being at home, my kids, having a job
    missed: a payment, a lot of school, the funeral, the bus
    moved: back home, to a new city, in with a friend, out of state, into a small apartment
    must: find a way out, pay it back, be more careful
    need to: find a new job, see a doctor, get out of here, make more money, lose weight
    never: told my parents, went back, finished school, got the money, learned to drive
    no longer: drive, eat meat, feel safe, go to church
    often: feel lonely, work late, wake up at night
    only: work part time, have a few friends, sleep a few hours
    opened: a bank account, my own store, the letter
    owe: the bank money, a lot in taxes, them an apology
    paid: the fine, in cash, off the loan, too much
    picked up: the phone, the kids, extra work
    plan to: retire early, move abroad, sell everything
    play: video games all day, the piano, in a band
    prefer to: stay home, work alone, pay in cash
    pretended: to be asleep, not to care, nothing happened
    promised: not to tell, to do better, to come back
    put: on weight, the house on the market, it off for years
    quit: my job, school, drinking, the team, smoking
    ran: out of money, away from home, to my room, out the door
    rarely: leave the house, see my family, drink
    read: the letter, a lot of books, about it online
    realized: I was wrong, how lucky I was, I needed help
    received: a letter, a phone call, no help at all
    refused to: go, sign it, take the money
    regret: my decision, not going, what I said
    remember: that day, being scared, very little
    rent: a room, a small apartment, out my house
    retired: early, from the military, last year
    returned: to work, the money, home
    said: nothing, some things I regret, yes right away
    sat: in the car, at home all day, down and cried
    saved: up some money, every penny, the messages
    saw: a doctor, it happen, no other way
    sent: a letter, money home, the kids to school
    should have: known better, stayed home, listened
    signed: the contract, up for classes, a lease
    sleep: on the couch, with the lights on, all day
    sold: my house, most of my things, the ring
    sometimes: forget to eat, feel sad, talk to myself
    spent: the night in my car, all my money, a lot of time alone, years in therapy
    spoke to: a lawyer, the manager, my doctor
    started: drinking, to cry, a new job, smoking again, to feel better
    stayed: in bed, with a friend, up all night, out of it
    still have: bad dreams, the pictures, trouble sleeping, not found a job, a lot to learn
    still: think about it, feel guilty, live at home, owe a lot of money, cry at night
    stopped: eating, going to church, taking my medicine, going out, seeing my friends
    struggle: with anxiety, to make ends meet, with my weight
    studied: law, very hard, to be a nurse
    suffer from: depression, back pain, anxiety
    switched: jobs, to a different school, doctors
    take: the bus to work, medication, long walks
    talked to: a counselor, my boss, the police
    teach: music, at a local school, my kids at home
    think: it was my fault, I need help, about it every day, I made a mistake, I am sick
    threw: it all away, a party, up
    told: my doctor, the police everything, my boss about it, my mother the truth
    took: the kids with me, the money, a job at a bank, some time off
    tried to: run away, hide it, get help, forget about it, make it work, stay calm
    turned: down the job, off my phone, to my friends for help
    used to: drink a lot, be homeless, be married, cry every night, be a teacher
    usually: stay home, cook dinner, get up early
    visit: my parents, the doctor often, the grave
    voted: for the other side, against it, for change
    waited: for hours, too long, outside
    wake up: early, in the middle of the night, in pain
    walked: home, out of the room, away from it all
    want to: move away, get a divorce, start a family, change my name, go back home
    was in: the hospital, a lot of pain, jail at the time, a bad place, high school, love
    was sent to: prison, the hospital, live with my aunt, a new school
    was told to: leave, stay at home, keep quiet, see a doctor, get out
    was too: scared to ask, young to understand, tired to care, drunk to drive, late
    was: too sick to work, out of town, very upset, in shock, left with nothing, all alone
    watch: a lot of television, what I eat, the kids
    wear: glasses, a mask, the same clothes
    went to: see a doctor, live with my mother, a lawyer, the emergency room, work anyway
    went: back to school, to the police, home alone, to bed early, on a diet, to church
    will: never forget it, be moving soon, not go back, have to wait
    wish I: could go back, had said something, had more money
    won: the case, some money, custody of my son
    work: at night, from home, in a hospital, long hours, for the city
    worry about: money, getting old, everything
    wrote: a letter, a book about it, it all down
"""


def _phrases(table: str) -> list[str]:
    phrases = set()
    for line in table.strip().splitlines():
        beginning, endings = line.split(":")
        phrases |= {f"{beginning} {ending.strip()}".strip() for ending in endings.split(",")}
    return sorted(phrases)


SLOTS = (_phrases(_OWN_EVENTS), _LINKS, _phrases(_PEOPLE), _phrases(_THEIR_EVENTS))
